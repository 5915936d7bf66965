# shellcheck shell=bash
# Sourced by the scripts: installs tools on first use, into a cache that every checkout shares.
support=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/enrichd-services
venv=$cache/venv
mkdir -p "$cache/bin"
# The last folder is where Docker keeps its own Compose.
PATH=$cache/bin:$PATH:/usr/libexec/docker/cli-plugins

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# need PROGRAM_OR_PATH:DEBIAN_PACKAGE...  Root installs what is missing; anyone else is told what to install.
need() {
  local pair missing=()
  for pair; do
    [[ -e ${pair%:*} && $pair == /* ]] || command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || fail "some packages are missing. On Debian or Ubuntu: sudo apt-get install ${missing[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# once NAME FILE COMMAND...  Runs the command unless it has already succeeded with this version of the file.
once() {
  local stamp
  stamp=$cache/stamps/$1-$(cksum <"$2" | cut -d' ' -f1)
  shift 2
  [[ -e $stamp ]] && return
  mkdir -p "$cache/stamps"
  (
    flock 8
    [[ -e $stamp ]] || "$@"
    touch "$stamp"
  ) 8>"$stamp.lock"
}

create_venv() {
  python3 -m venv "$venv"
  "$venv/bin/pip" install -q --disable-pip-version-check --only-binary :all: -r "$support/requirements.txt"
}

install_python() { once python "$support/requirements.txt" create_venv; }

install_build_tools() {
  need cc:build-essential make:make pkg-config:pkg-config /usr/include/openssl/ssl.h:libssl-dev /usr/include/zlib.h:zlib1g-dev
}

# Unpacked, because installing Debian's package would start a Prometheus server.
install_promtool() {
  command -v promtool >/dev/null && return
  ((EUID != 0)) || apt-get update -qq
  (cd "$cache" && apt-get download -qq prometheus)
  dpkg-deb --fsys-tarfile "$cache"/prometheus_*.deb | tar -x -C "$cache" --strip-components=2 ./usr/bin/promtool
  rm "$cache"/prometheus_*.deb
}

install_compose() {
  command -v docker-compose >/dev/null && return
  command -v micromamba >/dev/null || fail "install Docker Compose 2.24 or later, or micromamba to fetch it"
  micromamba create -q -y -p "$cache/conda" -c conda-forge docker-compose
  ln -sf "$cache/conda/bin/docker-compose" "$cache/bin/"
}

# What the tests call besides the services.
install_test_tools() {
  need "/usr/lib/$(uname -m)-linux-gnu/odbc/libsqlite3odbc.so:libsqliteodbc" chromium:chromium
  install_promtool
  install_compose
}

profile() { sed -n "/<id>$1</,/<\/profile>/p" "$support/pom.xml"; }

# jars PROFILE  Prints the folder of a profile of pom.xml. Each version has its own, since a server may be running from another.
jars() { echo "$cache/jars/$1-$(profile "$1" | cksum | cut -d' ' -f1)"; }

copy_jars() {
  need mvn:maven
  mvn -B -q -f "$support/pom.xml" -P "$1" "-DoutputDirectory=$(jars "$1")" \
    org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies >&2
}

install_jars() {
  need java:default-jdk-headless
  once "jars-$1" <(profile "$1") copy_jars "$1"
}

# Sets FLINK_LIB, and FLINK_JDK unless it is given. Flink 1.20 supports no Java after 17, and the conformance cases hold
# floats as Java 17 prints them, which Java 19 changed.
install_flink() {
  local version=1.20.3
  export FLINK_JDK=${FLINK_JDK:-/usr/lib/jvm/java-17-openjdk-$(dpkg --print-architecture)}
  export FLINK_LIB=$cache/flink-$version/pyflink/lib
  need "$FLINK_JDK/bin/javac:openjdk-17-jdk-headless"
  install_python
  once flink <(echo $version) "$venv/bin/pip" install -q --disable-pip-version-check --no-deps --upgrade \
    --target "$cache/flink-$version" apache-flink-libraries==$version
}
