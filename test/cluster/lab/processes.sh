# shellcheck shell=bash
# Starting the lab's processes, finding them and waiting for them.

say() { echo "lab: $*" >&2; }
die() { say "$*"; exit 1; }

hub_pid() { [[ -s $LAB_DIR/pid ]] && pgrep -P "$(<"$LAB_DIR/pid")"; }
is_running() { local pid; pid=$(hub_pid) && grep -qas _hub "/proc/$pid/cmdline"; }
inside() { nsenter --target "$(hub_pid)" --net -- "$@"; }

# start LOG_NAME COMMAND...
start() { local name=$1; shift; "$@" >>"$LAB_DIR/log/$name.log" 2>&1 & }

# await SECONDS WHAT COMMAND...: repeats the command until it succeeds.
await() {
  local seconds=$1 what=$2; shift 2
  local deadline=$((SECONDS + seconds))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up waiting for $what after $seconds s; see $LAB_DIR/log"
    sleep 0.3
  done
}

# A real cluster does not share its cores with the tests. Without a larger share, pods time out on a busy machine.
claim_cpu_share() {
  local mount path
  read -r mount path < <(own_cgroups | grep -E '/cpu(,cpuacct)? ')
  mkdir -p "$mount$path/$(basename "$LAB_DIR")"
  ln -s "$mount$path/$(basename "$LAB_DIR")" "$LAB_DIR/cpu"
  echo 4096 >"$LAB_DIR/cpu/cpu.shares"
}

# Becomes a command that goes before the nodes: the control plane, or a traffic generator.
urgently() {
  echo $BASHPID >"$LAB_DIR/cpu/cgroup.procs"
  exec nice -n -10 "$@"
}
