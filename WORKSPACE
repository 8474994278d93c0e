# Read only with --config=offline: stand-ins for the rule sets that Bazel 7 would download.
[
    local_repository(
        name = name,
        path = "third_party/offline_rules",
    )
    for name in [
        "bazel_skylib",
        "rules_cc",
        "rules_java",
        "rules_python",
    ]
]
