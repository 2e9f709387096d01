#!/bin/bash
# fresh_root.sh [MIRROR] - proves the README's commands and the package on a minimal Debian.
#
# Run it as root, with debootstrap, systemd-container and lintian installed. It makes two roots of
# this machine's release under TMPDIR, from apt's mirror unless one is given. "builder" follows the
# README from the tarball, and makes the package. "server" has no compiler: it boots systemd and
# PostgreSQL on a network of its own, and takes the package through its life.
#
# shellcheck disable=SC2016 # What is in single quotes expands inside a root.
set -euo pipefail
cd "$(dirname "$0")/../.."

# Tools

# inside ROOT COMMAND... runs with this machine's network, and leaves no process behind.
inside() {
	unshare --fork --pid --kill-child --mount-proc --root="$work/$1" \
		env -i PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive "${@:2}"
}

# The booted server's first process.
init() { pgrep --parent "$container" --exact systemd; }

on_server() {
	nsenter --all --target "$(init)" env -i PATH=/usr/sbin:/usr/bin PGPASSWORD=secret \
		DEBIAN_FRONTEND=noninteractive bash -euo pipefail -c "$1"
}

expect() {
	local found
	found=$(on_server "$2")
	[ "$found" = "$1" ] || { echo "FAILED: $2: expected \"$1\", got \"$found\"" >&2 && exit 1; }
}

await() {
	for _ in $(seq 600); do
		if "$@" &>/dev/null; then return; fi
		sleep 0.2
	done
	echo "FAILED: waited two minutes for: $*" >&2
	exit 1
}

# The README's first block of commands has paragraphs: to install, and then to run.
readme_paragraph() {
	sed -n '/^```sh/,/^```$/{/^```$/q;/^```/!p}' README.md | awk -v RS= "NR == $1"
}

clean_up() {
	if [ -n "$container" ]; then
		kill "$container"
		wait "$container" || true
	fi
	rm -rf --one-file-system "$work"
}

# Steps

bootstrap() {
	local release mirror
	release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
	mirror=${1:-$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' \
		"Codename: $release" | sed -n 1p)}
	debootstrap --variant=minbase --include=sudo "$release" "$work/builder" \
		"${mirror:?apt has no Debian mirror; name one}" >/dev/null
	cp /etc/hosts "$work/builder/etc"
	cp -a "$work/builder" "$work/server"
}

as_user() { inside builder su --login user --command "set -e; cd pgsluice-*/; $1"; }

install_as_the_readme_says() {
	inside builder useradd --create-home --shell /bin/bash user
	echo 'user ALL=NOPASSWD: ALL' >"$work/builder/etc/sudoers.d/user"
	make -s dist BUILD="$work"
	inside builder su --login user --command 'tar -xz' <"$(echo "$work"/pgsluice-*.tar.gz)"
	as_user "$(readme_paragraph 1)" 2>&1 | tee "$work/log" | tail -3
	! grep warning: "$work/log" || exit 1
}

make_the_package() {
	as_user 'make deb' 2>&1 | tee "$work/log" | tail -3
	! grep warning: "$work/log" || exit 1
	local build=("$work"/builder/home/user/pgsluice-*/build)
	cmp "$work"/pgsluice-*.tar.gz "${build[0]}"/pgsluice-*.tar.gz
	lintian --allow-root --display-info --fail-on error,warning "${build[0]}"/*.changes
	cp "${build[0]}"/pgsluice_*.deb "$work/server/root/old.deb"

	dpkg-deb --raw-extract "$work/server/root/old.deb" "$work/new"
	sed -i 's/^Version: .*/&+1/' "$work/new/DEBIAN/control"
	dpkg-deb --build "$work/new" "$work/server/root/new.deb" >/dev/null
}

# The package goes first, so that nothing else makes up for a dependency that it lacks.
install_without_systemd() {
	inside server apt-get -qq update
	inside server apt-get -qq --no-install-recommends install /root/old.deb >/dev/null
	inside server pgsluice check --user pgsluice /etc/pgsluice/pgsluice.ini
	inside server dpkg --purge pgsluice >/dev/null
}

boot_the_server() {
	local options=(--boot --private-network --register=no --link-journal=no --console=passive)
	[ -d /run/systemd/system ] || options+=(--keep-unit)
	printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$work/server/usr/sbin/policy-rc.d"
	inside server apt-get -qq --no-install-recommends install systemd-sysv dbus postgresql >/dev/null
	rm "$work/server/usr/sbin/policy-rc.d"
	systemd-nspawn --quiet --directory "$work/server" "${options[@]}" &
	container=$!
	await on_server pg_isready
	on_server "cd / && runuser -u postgres -- psql -q -c \"CREATE USER app PASSWORD 'secret'\" \
		-c 'CREATE DATABASE shop'"
}

# The pause is that of a person between two commands.
run_as_the_readme_says() {
	local commands answer
	commands=$(readme_paragraph 2 | sed 's/&$/\& until pg_isready -qh 127.0.0.1 -p 6432; do jobs %1 >\&2; sleep 1; done/')
	echo '127.0.0.1 db.example.com' >>"$work/builder/etc/hosts"
	answer=$(echo "SELECT 'served ' || current_database()" |
		timeout 120 nsenter --net --target "$(init)" unshare --fork --pid --kill-child \
			--mount-proc --root="$work/builder" su --login user --command "set -e; $commands")
	grep 'served shop' <<<"$answer"
	as_user 'sudo make uninstall' >/dev/null
	[ -z "$(find "$work/builder/usr/local" -name '*pgsluice*')" ]
}

PSQL='psql -h 127.0.0.1 -p 6432 -U app -qAt -v ON_ERROR_STOP=1 shop'
MAIN_PID='systemctl show --value --property MainPID pgsluice'
MODES='stat -c "%a %U:%G" /etc/pgsluice /etc/pgsluice/* | xargs'
SAFE='750 root:pgsluice 640 root:pgsluice 640 root:pgsluice'

install_and_serve() {
	on_server 'dpkg --install /root/old.deb >/dev/null'
	expect "$SAFE" "$MODES"
	expect 'disabled inactive' 'echo $(systemctl is-enabled pgsluice) $(systemctl is-active pgsluice)'
	on_server 'echo "\"app\" \"secret\"" >>/etc/pgsluice/userlist.txt
		systemctl --quiet enable --now pgsluice && systemctl reload pgsluice'
	expect 42 "$PSQL -c 'SELECT 6 * 7'"
	expect '{"status":"RELOAD"}' 'pgsluice ctl -u pgsluice --json RELOAD | tr -d " "'
}

# One client, with a setting of its own, stays connected while dpkg runs.
install_under_a_client() {
	expect 7MB "$PSQL -c 'SET work_mem = \"7MB\"' -c '\\! dpkg --install /root/$1.deb >&2' \
		-c 'SHOW work_mem'"
	expect 'install ok installed' 'dpkg-query --show --showformat "\${Status}" pgsluice'
	expect "$SAFE" "$MODES"
}

upgrade_live() {
	local before
	before=$(on_server "$MAIN_PID")
	install_under_a_client new
	[ "$(on_server "$MAIN_PID")" != "$before" ]
	expect /usr/bin/pgsluice "readlink /proc/\$($MAIN_PID)/exe"
	expect 0 'systemctl show --value --property NRestarts pgsluice'
}

serve_on_after_a_failed_upgrade() {
	local before
	before=$(on_server "$MAIN_PID")
	on_server 'echo "pool_mode = wrong" >>/etc/pgsluice/pgsluice.ini'
	install_under_a_client old
	expect "$before" "$MAIN_PID"
	on_server 'sed -i \$d /etc/pgsluice/pgsluice.ini'
}

upgrade_live_with_socket_activation() {
	on_server 'systemctl stop pgsluice
		systemctl --quiet enable --now pgsluice.socket && systemctl start pgsluice'
	upgrade_live
}

remove_and_install_again() {
	on_server 'dpkg --remove pgsluice >/dev/null'
	expect '' 'pgrep --exact pgsluice || pg_isready -qh 127.0.0.1 -p 6432 && echo alive || true'
	expect "$SAFE" "$MODES"
	expect '' 'dpkg --install /root/new.deb 2>&1 >/dev/null'
	expect 'active active' 'systemctl is-active pgsluice.socket pgsluice.service | xargs'
	expect 42 "$PSQL -c 'SELECT 6 * 7'"
}

purge() {
	on_server 'dpkg --purge pgsluice >/dev/null'
	expect '' 'find / -xdev -name "*pgsluice*"; grep pgsluice /var/lib/dpkg/statoverride || true'
}

work=$(mktemp -d)
container=
trap clean_up EXIT
set -E
trap 'echo "FAILED: line $LINENO: $BASH_COMMAND" >&2' ERR
for step in bootstrap install_as_the_readme_says make_the_package install_without_systemd \
	boot_the_server run_as_the_readme_says install_and_serve upgrade_live \
	serve_on_after_a_failed_upgrade upgrade_live_with_socket_activation \
	remove_and_install_again purge; do
	echo "== ${step//_/ }"
	$step "$@"
done
echo "All steps passed."
