{% autoescape off %}# Installs {% if program == "service" %}grid and the node's service{% else %}grid{% endif %} from the console at {{ url }}.
# Everything is in a function, so that a download which is cut short does nothing.

function Install-Gridconsole([string[]] $Options) {
    $ErrorActionPreference = 'Stop'
    $ProgressPreference = 'SilentlyContinue'
    $url = {{ url }}

    # Windows PowerShell would take anything that a program writes to stderr for an error.
    function Test-Program([string] $Program, [string[]] $Words) {
        $ErrorActionPreference = 'Continue'
        & $Program @Words | Out-Host
        $LASTEXITCODE -eq 0
    }
{% if program == "service" %}
    # The service runs as SYSTEM, so its Python must be where only administrators can change it.
    $folder = Join-Path $env:ProgramFiles 'gridconsole-node'
    $candidates = @(Get-Item -ErrorAction Ignore (Join-Path $env:ProgramFiles 'Python3*/python.exe') | ForEach-Object FullName)
    $advice = 'for all users: winget install --scope machine Python.Python.3.12'
    try {
        New-Item -ItemType File -Force (Join-Path $folder 'installing') | Remove-Item
    } catch {
        throw 'Run this in a PowerShell that was started with "Run as administrator".'
    }
{% else %}
    $folder = Join-Path $env:LOCALAPPDATA 'gridconsole-node'
    $candidates = @(Get-Command py, python -CommandType Application -ErrorAction Ignore | ForEach-Object Source)
    $advice = 'first: winget install Python.Python.3.12'
{% endif %}
    if ($env:GRID_PYTHON) { $candidates = @($env:GRID_PYTHON) }
    $check = '-c', 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))'
    $base = $candidates | Where-Object { Test-Program $_ $check } | Select-Object -First 1
    if (-not $base) { throw "This needs Python 3.11 or newer. Install it $advice" }

    Write-Host "Installing into $folder ..."
    $python = Join-Path $folder 'Scripts/python.exe'
    if (-not (Test-Path (Join-Path $folder 'Scripts/pip.exe')) -and -not (Test-Program $base ('-m', 'venv', $folder))) {
        throw "Cannot make $folder."
    }
    $wheel = Join-Path $folder '{{ wheel }}'
    Invoke-WebRequest -UseBasicParsing -OutFile $wheel "$url/install/{{ wheel }}"
    $pip = '-I', '-m', 'pip', 'install', '--quiet', '--disable-pip-version-check', $wheel
    # Builds may have the same version number, and pip would keep the one that is there.
    if (-not ((Test-Program $python ($pip + '--force-reinstall', '--no-deps')) -and (Test-Program $python $pip))) {
        throw 'pip could not install it.'
    }

    # In a folder of its own, so that this Python does not end up on PATH too.
    $commands = Join-Path $folder 'commands'
    New-Item -ItemType Directory -Force $commands | Out-Null
    Copy-Item (Join-Path $folder 'Scripts/grid*.exe') $commands
    $scope = '{% if program == "service" %}Machine{% else %}User{% endif %}'
    $path = [string] [Environment]::GetEnvironmentVariable('Path', $scope)
    if ($commands -notin $path.Split(';')) {
        [Environment]::SetEnvironmentVariable('Path', "$path;$commands".TrimStart(';'), $scope)
        $env:Path += ";$commands"
    }
{% if program == "service" %}
    $ErrorActionPreference = 'Continue'
    & $python -I -m gridagent service install --url $url @Options
    if ($LASTEXITCODE) { throw 'The node has not joined.' }
{% else %}
    Write-Host "Installed. Now sign in: grid login $url"
{% endif %}}
{% if program == "service" %}
try { Install-Gridconsole $args } finally { $env:GRID_JOIN_TOKEN = $null }
{% else %}
Install-Gridconsole
{% endif %}{% endautoescape %}
