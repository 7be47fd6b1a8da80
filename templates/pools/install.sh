{% autoescape off %}#!/bin/sh
# Installs grid and grid-agent from the console at {{ url }}, into one folder that can simply be deleted.
# Everything is in a function, so that a download which is cut short does nothing.
set -eu

main() {
    url={{ url }}
    home="${GRID_HOME:-${XDG_DATA_HOME:-$HOME/.local/share}/gridconsole-node}"
    python=
    for candidate in python3 python3.14 python3.13 python3.12 python3.11; do
        if "$candidate" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            python=$candidate
            break
        fi
    done
    if [ -z "$python" ]; then
        echo "This needs Python 3.11 or newer, with its venv module (on Debian and Ubuntu: python3-venv)." >&2
        exit 1
    fi

    echo "Installing into $home ..." >&2
    [ -x "$home/bin/pip" ] || "$python" -m venv "$home"
    curl -fsSL ${GRID_CA_FILE:+--cacert "$GRID_CA_FILE"} -o "$home/{{ wheel }}" "$url/install/{{ wheel }}"
    [ "${CURL_CA_BUNDLE-}" != "${GRID_CA_FILE-}" ] || unset CURL_CA_BUNDLE  # pip would trust nothing else.
    "$home/bin/pip" uninstall --quiet --yes gridconsole-node 2>/dev/null || true
    "$home/bin/pip" install --quiet --disable-pip-version-check "$home/{{ wheel }}"
{% if program == "service" %}
    sync -f "$home"  # The mark must not outlast a power cut that the files do not.
    : >"$home/installed"
{% elif program == "agent" %}
    echo "Starting the agent, until this terminal closes. To keep it running, use the systemd line, or nohup with:" >&2
    echo "  $home/bin/grid-agent run --url $url $*" >&2
    exec "$home/bin/grid-agent" run --url "$url" "$@"
{% elif program == "bridge" %}
    [ "${1-}" != htcondor ] || "$home/bin/pip" install --quiet --disable-pip-version-check 'htcondor>=24'
    echo "Starting the bridge, until this terminal closes. To keep it running, give systemd or nohup this:" >&2
    echo "  $home/bin/grid-agent bridge --url $url $*" >&2
    exec "$home/bin/grid-agent" bridge --url "$url" "$@"
{% else %}
    mkdir -p "$HOME/.local/bin"
    ln -sf "$home/bin/grid" "$HOME/.local/bin/grid"
    case ":$PATH:" in
        *":$HOME/.local/bin:"*) grid=grid ;;
        *) grid="$HOME/.local/bin/grid" ;;
    esac
    echo "Installed. Now sign in: $grid login $url"
{% endif %}}

main "$@" </dev/null
{% endautoescape %}
