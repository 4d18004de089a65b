# Hutch's settings. Each name is a flag of `hutch serve`, whose --help lists them.
# After a change run `sudo hutch doctor && sudo systemctl restart hutch`.
# Sandboxes keep running.

# data-dir: /var/lib/hutch
# listen: 127.0.0.1:3773
# pool-size: 4
# allow-private: [10.0.5.0/24, 10.0.6.0/24]
