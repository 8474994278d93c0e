"""The collapse guard of a stage that is meant to drift: it objects to repetition, not to change."""

from maskgan_tf.training.control.selection import CollapseGuard, Figures

KINDS = ("samples", "fills")
BEFORE = "_before"
KEPT = "_kept"

_VARIETY = {"distinct": "distinct {kind}", "unique_4grams": "unique 4-grams in its {kind}"}


class RewardGuard(CollapseGuard):
    """Its bar also holds the figures of the model that it kept, so that the model's file can tell before from after."""

    def compare_with(self, measured: Figures) -> None:
        references = {name: value for name, value in measured.items() if "best_temperature" in name}
        own = {name: value for name, value in measured.items() if name not in references}
        self.bar = references | _suffixed(own, BEFORE) | _suffixed(own, KEPT)

    def beside(self) -> dict[str, float]:
        shown = (BEFORE, "best_temperature")
        return {name: value for name, value in self.bar.items() if name.endswith(shown) and "_count" not in name}

    def _passes(self, measured: Figures) -> bool:
        passes = super()._passes(measured)
        if passes:
            self.bar |= _suffixed(measured, KEPT)
        return passes

    def _problem(self, measured: Figures) -> str | None:
        for kind in KINDS:
            for figure, title in _VARIETY.items():
                before = self.bar.get(f"{kind}_{figure}{BEFORE}", 0)
                now = measured.get(f"{kind}_{figure}", before)
                if now < before * self.config.gan.guard_variety_share:
                    return (
                        f"the model repeats itself: {title.format(kind=kind)} fell from {before:.0f}% to {now:.0f}% "
                        "(--guard_variety_share)"
                    )
        return self._perplexity_problem(self.bar[f"valid_perplexity{BEFORE}"], measured["valid_perplexity"])


def _suffixed(figures: Figures, suffix: str) -> dict[str, float]:
    return {name + suffix: value for name, value in figures.items()}
