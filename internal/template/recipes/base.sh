#!/bin/bash
# Finishes the Debian system of every built-in template. Runs in it, as root.
set -eu

# Every command starts with `bash -l -c`, and Debian's login files start processes.
cat >/etc/profile <<'END'
# Read before every command in a hutch sandbox, so it starts no process.
# PATH stays as the template or the caller set it.
export PATH

if [ -n "${PS1-}" ] && [ -n "${BASH-}" ] && [ -r /etc/bash.bashrc ]; then
  . /etc/bash.bashrc
fi

for profile in /etc/profile.d/*.sh; do
  if [ -r "$profile" ]; then
    . "$profile"
  fi
done
unset profile
END
cat >/etc/skel/.profile <<'END'
if [ -n "${BASH-}" ] && [ -r ~/.bashrc ]; then
  . ~/.bashrc
fi

PATH=$PATH:$HOME/.local/bin
END
cat >/etc/skel/.bashrc <<'END'
if [[ $- == *i* ]]; then
  PS1='\u@\h:\w\$ '
  alias ls='ls --color=auto'
fi
END
cp /etc/skel/.profile /etc/skel/.bashrc /root/
rm -f /etc/skel/.bash_logout /etc/profile.d/*

cat >/etc/pip.conf <<'END'
[global]
break-system-packages = true
root-user-action = ignore
disable-pip-version-check = true
END
rm -f /usr/lib/python3*/EXTERNALLY-MANAGED
# pip refuses to upgrade a package that lists no files. With an empty list it
# leaves Debian's copy alone and installs in front of it.
for info in /usr/lib/python3/dist-packages/*.{dist,egg}-info; do
  if [ -d "$info" ]; then
    : >"$info/RECORD"
  fi
done

mkdir -p /usr/local/lib/node_modules /usr/share/man/man{1..8}
printf 'update-notifier=false\nfund=false\n' >/etc/npmrc
echo 'debconf debconf/frontend select Noninteractive' | debconf-set-selections
# An image is read-only, so what is not cached now is worked out in every sandbox.
python3 -m compileall -qq /usr/lib/python3* || true
ldconfig
rm -rf /var/log/apt/* /var/log/*.log /var/cache/debconf/*-old /var/lib/dpkg/*-old
