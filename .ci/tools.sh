# Installs what the stages of .ci/run need, on Debian with Rust and micromamba.

TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/catraca-ci

# Programs whose Debian package has the same name.
need() {
  local missing=() sudo=()
  for program in "$@"; do command -v "$program" >/dev/null || missing+=("$program"); done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_cargo_fuzz() {
  cargo fuzz --version >/dev/null 2>&1 || cargo install --quiet --locked cargo-fuzz
}

# Prints the folder of an environment with this name and these conda-forge packages.
conda_env() {
  local folder=$TOOLS/$1
  shift
  if [[ ! -e $folder/complete ]]; then
    rm -rf "$folder"
    micromamba create --quiet -y -p "$folder" -c conda-forge "$@" >&2 && touch "$folder/complete" || return
  fi
  echo "$folder"
}

# Runs a cargo command for a bare target. Where rustup has not installed the target, `core` is built from source.
cross() {
  local command=$1 target=$2 version source
  shift 2
  if [[ -d $(rustc --print target-libdir --target "$target") ]]; then
    cargo "$command" --quiet --release --target "$target" "$@"
    return
  fi
  version=$(rustc --version | cut -d ' ' -f 2)
  source=$(conda_env "rust-src-$version" --no-deps "rust-src=$version")
  RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$source/lib/rustlib/src/rust/library \
    cargo "$command" --quiet --release -Zbuild-std=core --target "$target" "$@"
}
