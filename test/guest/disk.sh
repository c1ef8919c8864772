# Makes a guest's kernel and disk in the working directory, as root of a user namespace or of
# the machine. It takes the packages' archive and the programs to add, and runs none of them.
set -euo pipefail
archive=$1 helper=$2
shift 2

mkdir root
tar --extract --file "$archive" --directory root --no-same-owner --same-permissions --exclude './dev/*'
cp --recursive --no-preserve=mode ours/root/. root
install "$helper" helper
install "$helper" root/usr/bin/guest-helper
install "$@" root/usr/bin
mv root/boot/vmlinuz-* kernel

units=root/etc/systemd/system
mkdir -p $units/multi-user.target.wants root/etc/kubernetes/{manifests,kubelet.conf.d}
for unit in guest-network guest-shell kubelet kube-proxy; do
	ln -s ../$unit.service $units/multi-user.target.wants
done
ln -s /lib/systemd/system/containerd.service $units/multi-user.target.wants
# Emulation is slow, and a node needs none of these.
for unit in apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer \
	getty.target serial-getty@.service ldconfig.service systemd-journal-catalog-update.service systemd-pstore.service \
	systemd-firstboot.service systemd-random-seed.service systemd-update-utmp.service systemd-update-utmp-runlevel.service \
	systemd-binfmt.service systemd-repart.service modprobe@.service apparmor.service \
	dev-hugepages.mount sys-kernel-debug.mount sys-kernel-tracing.mount sys-kernel-config.mount sys-fs-fuse-connections.mount; do
	ln -sf /dev/null $units/$unit
done
# With no machine ID, each boot would be a first boot, and apply systemd's presets.
echo 0123456789abcdef0123456789abcdef >root/etc/machine-id
# These come from the host, and the kernel's command line gives the name.
rm -f root/etc/hostname root/etc/resolv.conf
touch root/etc/resolv.conf root/etc/.updated root/var/.updated

mke2fs -q -t ext4 -d root disk 4G
rm -rf root ours
