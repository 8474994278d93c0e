#!/usr/bin/env bash
# Installs the last commit into empty environments outside the checkout, and trains, fills and serves in each: a wheel
# on the oldest supported Python, and the git URL on the newest. It takes some minutes, so `make test` leaves it out.
#
#   OLDEST_PYTHON=/path/to/python3.11 NEWEST_PYTHON=/path/to/python3.14 tests/install.sh
set -euo pipefail
oldest=${OLDEST_PYTHON:-python3.11}
newest=${NEWEST_PYTHON:-python3.14}
for python in "$oldest" "$newest"; do
  "$python" --version || { echo "Install $python, or name it in OLDEST_PYTHON or NEWEST_PYTHON." >&2; exit 1; }
done
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export MASKGAN_CACHE="$work/cache"

for n in $(seq 60); do echo "The plot of film $n was good."; done > reviews.txt
git clone --quiet "$root" source
"$oldest" -m pip wheel --quiet --no-deps --wheel-dir wheels ./source
rm -rf source

check() {
  local python=$1 package=$2
  "$python" -m venv env
  env/bin/pip install --quiet "$package"
  env/bin/maskgan train --flagfile=demo.flags --data_path=reviews.txt --stages=mle --mle_steps=60 --base_directory=run
  env/bin/maskgan infill --model=run "The plot of film 3 ___ good." | grep -Fx "The plot of film 3 was good."

  port=$(env/bin/python -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
  env/bin/maskgan serve --model=run --port="$port" &
  server=$!
  get() { curl --silent --fail --noproxy '*' --retry 90 --retry-delay 1 --retry-connrefused "http://127.0.0.1:$port$@"; }
  get /health > /dev/null
  get / | grep -i "<html" > /dev/null
  get /v1/fill --json '{"texts": ["The ___ of film 3 was good."]}' | grep -F "The plot of film 3" > /dev/null
  kill "$server"
  wait "$server" || true
  server=
  rm -rf env run
  echo "$package works on $("$python" --version)."
}

check "$newest" "git+file://$root"
check "$oldest" wheels/*.whl
