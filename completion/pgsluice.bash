# bash completion for pgsluice, which works out the candidates itself: see --complete in pgsluice(1).
# shellcheck shell=bash

_pgsluice() {
	# shellcheck disable=SC2034 # _init_completion sets them all.
	local cur prev words cword split offer
	_init_completion -s || return

	while read -r offer; do
		case $offer in
		:files) _filedir ini ;;
		:hosts) _known_hosts_real -- "$cur" ;;
		:users) mapfile -t COMPREPLY < <(compgen -u -- "$cur") ;;
		"$cur"*) COMPREPLY+=("${offer%%:*}") ;;
		esac
	done < <(printf '%s\n' "${words[@]:1:cword-1}" "${words[cword]}" |
		"${1/#\~/$HOME}" --complete 2>/dev/null)
}

complete -F _pgsluice pgsluice
