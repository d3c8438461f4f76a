# Usage: init.sh GATEWAY COMMAND [ARGUMENT...]
# The first process of the real stack's namespaces. Nothing that it sets is seen outside them.
set -e
PATH=$PATH:/usr/sbin:/sbin

# A /run of our own hides the machine's sockets. All files go there, so that they vanish with the namespaces.
mount -t tmpfs -o size=75% tmpfs /run
export TMPDIR=/run/tmp
mkdir -m 1777 $TMPDIR

ip link set lo up
# Without an address of its own, the bridge would borrow that of a server, and change it when the server goes.
ip link add br0 address 02:00:00:00:00:01 type bridge
ip address add "$1/24" dev br0
ip link set br0 up
# This namespace routes between the servers' pods, as a Neutron router with static routes does.
echo 1 >/proc/sys/net/ipv4/ip_forward
for link in all br0; do echo 0 >/proc/sys/net/ipv4/conf/$link/send_redirects; done
unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY

shift
# The shell stays, because the first process has to reap orphans.
"$@"
