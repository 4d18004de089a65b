#!/bin/bash
# Finishes code-interpreter-v1, after base.sh. Runs in it, as root. The kernels
# are not here but in hutch-interpreter, so a change to them needs no new image.
set -eu

mkdir -p /etc/hutch /usr/lib/hutch /root/.jupyter
echo 'While this file exists, the agent runs the code interpreter.' >/etc/hutch/interpreter

# Templates that were written for E2B name this script as their start command.
cat >/root/.jupyter/start-up.sh <<'END'
#!/bin/sh
exec curl --silent --show-error --fail-with-body --noproxy '*' http://127.0.0.1:49999/health
END
chmod 755 /root/.jupyter/start-up.sh

# A Node addon that reseeds OpenSSL whenever it is loaded.
cc -x c -shared -fPIC -o /usr/lib/hutch/reseed.node - <<'END'
int RAND_poll(void);

void *napi_register_module_v1(void *env, void *exports) {
  RAND_poll();
  return exports;
}
END

# Makes matplotlib's list of fonts, which takes seconds.
HOME=/root python3 -c 'import matplotlib.font_manager'
