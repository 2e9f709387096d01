#compdef pgsluice
# pgsluice works out the candidates itself: see --complete in pgsluice(1).

local -aU offers
offers=(${(f)"$(print -rl -- "${(@Q)words[2,CURRENT-1]}" "$PREFIX" |
	${~${(Q)words[1]}} --complete 2>/dev/null)"})
compset -P 1 '--*='

local -a names=(${offers:#:*})
local ret=1
_describe 'argument' names && ret=0
case ${(M)offers:#:*} in
:files) _files -g '*.ini(-.)' && ret=0 ;;
:hosts) _hosts && ret=0 ;;
:users) _users && ret=0 ;;
esac
return ret
