# The firmware of a server, and the first process of its namespaces. It builds the server's root file system, and
# starts the /sbin/init that it finds there. The hypervisor passes the server's details as variables, and its own
# network namespace as file 8.
set -eu

hypervisor() { nsenter --net=/dev/fd/8 "$@"; }

plug_in() {
  hypervisor ip link add "$TAP" master br0 up type veth peer name eth0 address "$MAC" netns 1
  hypervisor ip route replace "$OWN_POD_RANGE" via "$ADDRESS"
  hypervisor ip neighbour replace "$ADDRESS" lladdr "$MAC" dev br0
  ip link set lo up
  ip address add "$ADDRESS/24" dev eth0
  ip link set eth0 up
  for range in $ROUTED_RANGES; do ip route add "$range" via "$GATEWAY"; done
}

mount_disk() {
  mkdir -p "$DISK/work" "$DISK/root/var" "$root"
  mount -t overlay overlay -o "lowerdir=$BASE_LAYERS,upperdir=$DISK/root,workdir=$DISK/work" "$root"
  mkdir -p "$root"/{dev,proc,run,sys,tmp,usr/local/bin}
  # containerd makes overlays of its own, which cannot lie on another overlay.
  mount --bind "$DISK/root/var" "$root/var"
  mount -t tmpfs tmpfs "$root/run"
  for program in kubelet kubeadm kube-proxy; do
    touch "$root/usr/local/bin/$program"
    mount --bind -o ro "$TOOLS/$program" "$root/usr/local/bin/$program"
  done
}

mount_devices() {
  mount -t tmpfs tmpfs "$root/dev"
  for device in null zero full random urandom tty; do cp -a "/dev/$device" "$root/dev/"; done
  # The kubelet reads the kernel's log, which is the whole machine's.
  ln -s null "$root/dev/kmsg"
  ln -s /proc/self/fd "$root/dev/fd"
}

# All servers share one kernel, so its settings are read-only but for those of the server's own network.
mount_proc() {
  mount -t proc proc "$root/proc"
  mount --bind "$root/proc/sys/net" "$root/proc/sys/net"
  mount --rbind "$root/proc/sys" "$root/proc/sys"
  mount -o remount,bind,ro "$root/proc/sys"
  # The kubelet insists on these values, so it is shown files that hold them.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000 "kernel/random/boot_id=$BOOT_ID"; do
    file=$(mktemp -p "$root/run")
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "$root/proc/sys/${setting%=*}"
  done
}

mount_sys() {
  mount -t sysfs -o ro sysfs "$root/sys"
  # Without the machine's DMI table, the kubelet reports /etc/machine-id as its systemUUID.
  if [ -d "$root/sys/class/dmi" ]; then mount -t tmpfs tmpfs "$root/sys/class/dmi"; fi
  if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
    mount --bind "$CGROUP" "$root/sys/fs/cgroup"
    return
  fi
  mount -t tmpfs tmpfs "$root/sys/fs/cgroup"
  for folder in $CGROUP; do
    hierarchy=$(cut -d/ -f5 <<<"$folder")
    mkdir "$root/sys/fs/cgroup/$hierarchy"
    mount --bind "$folder" "$root/sys/fs/cgroup/$hierarchy"
  done
  find /sys/fs/cgroup -maxdepth 1 -type l -exec cp -P {} "$root/sys/fs/cgroup/" \;
}

root=/run/server
plug_in
exec 8<&-
mount_disk
mount_devices
mount_proc
mount_sys
mkdir "$root/run/config-drive"
mount --bind -o ro "$CONFIG_DRIVE" "$root/run/config-drive"
cd "$root"
pivot_root . .
exec chroot . sh -c 'umount -l / && exec env -i /sbin/init'
