#!/bin/bash
# Runs tests/cli/vivid.rs on Debian's kernel and its vivid camera driver, under QEMU's software emulation.
# For Debian on x86-64. It unpacks what it needs into a cache folder: it installs nothing, and needs no root.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=${CI_CACHE:-$PWD/target}/v4l2-vm
guest=$(mktemp -d)
trap 'rm -rf "$guest"' EXIT

if [ ! -e "$tools/ready" ]; then
    mkdir -p "$tools"
    (
        cd "$tools"
        wanted=(qemu-system-x86 qemu-system-common qemu-system-data seabios v4l-utils busybox-static cpio)
        missing=$(apt-get install --simulate --no-install-recommends "${wanted[@]}" | awk '/^Inst/ {print $2}')
        kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ {print $2}')
        # shellcheck disable=SC2086
        apt-get download -qq "${wanted[@]}" $missing "$kernel"
        dpkg --fsys-tarfile linux-image-*.deb | tar -x --wildcards '*/vmlinuz*' '*/drivers/media/*'
        rm linux-image-*.deb
        for package in *.deb; do dpkg -x "$package" . && rm "$package"; done
        touch ready
    )
fi

tests=$(cargo test --locked --test cli --no-run --message-format=json | grep -o '"executable":"[^"]*/deps/cli-[^"]*' | cut -d'"' -f4)
export PATH=$tools/usr/bin:$tools/bin:$PATH
export QEMU_MODULE_DIR=$tools/usr/lib/x86_64-linux-gnu/qemu
export LD_LIBRARY_PATH=$tools/usr/lib/x86_64-linux-gnu:$tools/lib/x86_64-linux-gnu

mkdir -p "$guest"/root/{bin,dev,proc,sys,lib,lib64,modules}
cd "$guest/root"
strip -o bin/tests "$tests"
cp "$(command -v busybox)" "$(command -v v4l2-ctl)" bin/
ldd bin/tests bin/v4l2-ctl | awk '$2 == "=>" {print $3}' | sort -u | xargs cp -t lib
cp /lib64/ld-linux-x86-64.so.2 lib64/
# In the order in which they need each other.
modules='mc videodev videobuf2-common videobuf2-memops videobuf2-v4l2 videobuf2-vmalloc videobuf2-dma-contig'
modules="$modules v4l2-dv-timings v4l2-tpg rc-core cec"
for module in $modules vivid; do find "$tools" -name "$module.ko*" -exec cp {} "modules/$module" \;; done
cat >init <<INIT
#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin LD_LIBRARY_PATH=/lib
mount -t devtmpfs dev /dev; mount -t proc proc /proc; mount -t sysfs sys /sys
for module in $modules; do insmod /modules/\$module; done
insmod /modules/vivid n_devs=3 node_types=1,1,1 multiplanar=1,2,1 num_inputs=1,1,1 input_types=3,3,0 ccs_cap_mode=4,4,0
uname -r
tests vivid:: --ignored --test-threads=1 --color=never
poweroff -f
INIT
chmod +x init
find . | cpio --quiet -o -H newc >../initramfs

timeout 900 qemu-system-x86_64 -accel tcg -M q35 -cpu max -smp 1 -m 1024 -nic none -vga none -display none \
    -serial stdio -no-reboot -L "$tools/usr/share/qemu" -L "$tools/usr/share/seabios" -kernel "$tools"/boot/vmlinuz-* \
    -initrd ../initramfs -append 'console=ttyS0 loglevel=3 panic=-1' </dev/null | tee ../log
grep -q 'test result: ok. [1-9]' ../log
