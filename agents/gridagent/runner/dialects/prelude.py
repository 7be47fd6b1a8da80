"""What a job's shell reads first. It stands in for `module` until that is used, so other jobs pay for no login.

The profile is read by a shell of its own, since in the script's it would reset PATH, trip `set -eu` and take the
script's variables for its loops.
"""

OWN_BASH_ENV = "GRID_OWN_BASH_ENV"

TEXT = r"""
_grid_log_in() {
    eval "$(BASH_ENV= /bin/bash -p -c '
        _grid_own=" "$(echo $(compgen -e))" " _grid_wants_functions=$1
        for _grid_name in $(compgen -e -X "!*PATH"); do printf -v "_grid_was_$_grid_name" %s "${!_grid_name}"; done
        set +p --
        [ ! -r /etc/profile ] || . /etc/profile
        for _grid_file in ~/.bash_profile ~/.bash_login ~/.profile; do
            [ ! -r "$_grid_file" ] || { . "$_grid_file"; break; }
        done
        . "$GRID_DIALECT_FOLDER/after-login" >&3
    ' login "${BASH_VERSION-}" 3>&1 >/dev/null 2>&1 </dev/null)"
}

_grid_find_module() {
    unset -f module ml
    _grid_log_in
    command -v module >/dev/null && return
    echo "module: the login profile of node $GRID_NODE sets up neither Environment Modules nor Lmod" >&2
    module() { echo "module: command not found" >&2; return 127; }
    return 127
}

[ -z "${GRID_OWN_BASH_ENV-}" ] || [ -z "${BASH_VERSION-}" ] || [ ! -r "$GRID_OWN_BASH_ENV" ] || . "$GRID_OWN_BASH_ENV"

if ! command -v module >/dev/null; then
    module() { _grid_find_module && module "$@"; }
    command -v ml >/dev/null || ml() { _grid_find_module && ml "$@"; }
fi

# Reading /etc/profile resets PATH, whether before this, as `bash -l` does, or later on.
case :$PATH: in *":$GRID_DIALECT_FOLDER/bin:"*) ;; *) PATH=$GRID_DIALECT_FOLDER/bin:$PATH ;; esac
command_not_found_handle() {
    [ ! -x "$GRID_DIALECT_FOLDER/bin/$1" ] || exec "$GRID_DIALECT_FOLDER/bin/$@"
    echo "$0: line ${BASH_LINENO-}: $1: command not found" >&2
    return 127
}
"""

# Prints commands that add what the profile set to what the job has, which wins.
AFTER_LOGIN = r"""
set +eu
unset IFS
put() { local quote="'\\''"; printf "export %s='%s'\n" "$1" "${2//\'/$quote}"; }

for name in $(compgen -e); do
    was=_grid_was_$name
    if [[ $_grid_own != *" $name "* ]]; then
        [[ $name = OLDPWD ]] || put "$name" "${!name}"
    elif [[ $name = *PATH && ${!name} != "${!was}" ]]; then
        added=
        IFS=: read -ra folders <<<"${!name}"
        for folder in "${folders[@]}"; do [[ :${!was}:$added: = *":$folder:"* ]] || added+=:$folder; done
        # The profile's folders go behind the job's own, but before the system's.
        whole=:${!was}:
        front=${whole%%:/usr/local/bin:*}
        front=${front%%:/usr/bin:*}
        front=${front%:}
        whole=$front$added${whole#"$front"}
        whole=${whole#:}
        put "$name" "${whole%:}"
    fi
done

unset -f put
if [[ $_grid_wants_functions ]]; then
    declare -f
    declare -Fx | while read -r _ _ name; do echo "export -f $name"; done
elif [[ ${LMOD_CMD:-$MODULES_CMD} ]]; then
    echo 'module() { eval "$("${LMOD_CMD:-$MODULES_CMD}" sh "$@")"; }'
    echo 'ml() { case ${1:-list} in list | avail | load | unload | purge | show | swap | use) module "${@:-list}" ;;'
    echo '    *) module load "$@" ;; esac; }'
fi
"""
