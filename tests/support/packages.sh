#!/bin/sh
# packages.sh GROUP... - installs the Debian packages that the groups need and this machine lacks.
#
# It says what it installs, and is silent when nothing is missing. It makes no
# PostgreSQL cluster, and no daemon that it installs is started, now or at boot.
set -eu

# For tools that often come from elsewhere than Debian's archive.
unless_found() {
	command -v "$1" >/dev/null || echo "$2"
}

packages_of() {
	case $1 in
	build)
		echo make gcc libc6-dev pkgconf libevent-dev libssl-dev libpq-dev libinih-dev \
			libxxhash-dev libidn-dev libjansson-dev libsystemd-dev uthash-dev \
			libpam0g-dev libldap-dev libaio-dev
		;;
	psql)
		unless_found psql postgresql-client
		;;
	deb)
		echo build-essential debhelper
		;;
	postgres)
		# The server brings psql and pgbench; the Python scripts drive all three.
		[ -n "$(find /usr/lib/postgresql -name initdb 2>/dev/null)" ] || echo postgresql
		echo python3 python3-psycopg openssl iproute2
		;;
	peer)
		echo pgbouncer
		;;
	drivers)
		echo python3-asyncpg libpostgresql-jdbc-java
		unless_found javac default-jdk-headless
		unless_found node nodejs
		unless_found npm npm
		;;
	test)
		packages_of drivers
		echo libcmocka-dev python3-pytest python3-pytest-xdist python3-pytest-timeout \
			libhikaricp-java python3-django \
			python3-psycopg2 ruby-activerecord ruby-pg systemd slapd \
			pgbouncer prometheus-pgbouncer-exporter bash-completion zsh
		echo chromium chromium-driver python3-selenium
		unless_found promtool prometheus
		;;
	coverage)
		echo gcovr
		;;
	fuzz)
		echo clang libclang-rt-dev llvm python3
		;;
	lint)
		echo clang-format clang-tidy libcmocka-dev flake8 mypy shellcheck python3-psycopg \
			python3-pytest python3-selenium
		;;
	*)
		echo "packages.sh: unknown group \"$1\"" >&2
		exit 2
		;;
	esac
}

is_installed() {
	dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_get() {
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

# Debian starts a daemon on installing it, unless policy-rc.d forbids that.
POLICY=/usr/sbin/policy-rc.d
# Debian makes a cluster on installing PostgreSQL, unless a file here forbids that.
NO_CLUSTER=/etc/postgresql-common/createcluster.d/pgsluice.conf

# Writes a file that lasts until this script ends. One that exists is the administrator's.
borrowed=
borrow_file() {
	[ ! -e "$1" ] || return 0
	borrowed="$borrowed $1"
	printf '%b\n' "$3" | as_root install -D -m "$2" /dev/stdin "$1"
}

# shellcheck disable=SC2086 # Lists of names are split on purpose.
install_packages() {
	trap 'as_root rm -f $borrowed' EXIT
	trap 'exit 130' HUP INT TERM
	borrow_file $POLICY 755 '#!/bin/sh\nexit 101'
	borrow_file $NO_CLUSTER 644 'create_main_cluster = false'

	# One unreachable third-party source fails the update, though Debian's lists arrived.
	apt_get update || echo "Trying with the package lists as they are"
	apt_get install -y --no-install-recommends "$@" >/dev/null
	for daemon in pgbouncer prometheus prometheus-pgbouncer-exporter slapd; do
		case " $* " in *" $daemon "*) as_root update-rc.d $daemon disable ;; esac
	done
}

wanted=$(for group; do packages_of "$group"; done)
set --
for package in $(echo "$wanted" | tr ' ' '\n' | sort -u); do
	is_installed "$package" || set -- "$@" "$package"
done
[ $# -gt 0 ] || exit 0

if ! command -v apt-get >/dev/null; then
	echo "This is not Debian, so nothing is installed. Needed, by Debian's names: $*"
elif [ "$(id -u)" != 0 ] && ! command -v sudo >/dev/null; then
	echo "Packages are missing and there is no sudo. As root, run: apt-get install $*" >&2
	exit 1
else
	echo "Installing missing packages: $*"
	install_packages "$@"
fi
