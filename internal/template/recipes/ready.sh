# Precedes every ready command. The SDKs' checks call ss, pgrep and curl, which
# many images lack. These do as much as those checks need.

type -P ss >/dev/null || ss() {
  local address state wanted=${*: -1}
  while read -r _ address _ state _; do
    if [[ $state == 0A && ($wanted != :* || $wanted == ":$((16#${address##*:}))") ]]; then
      echo "tcp LISTEN 0 0 *:$((16#${address##*:})) *:*"
    fi
  done < <(echo "$(</proc/net/tcp)"; echo "$(</proc/net/tcp6)")
}

type -P pgrep >/dev/null || pgrep() {
  local process status=1
  for process in /proc/[0-9]*; do
    if [[ $(<"$process/comm") =~ ${*: -1} ]]; then
      echo "${process#/proc/}"
      status=0
    fi
  done 2>/dev/null
  return $status
}

type -P curl >/dev/null || curl() (
  [[ ${*: -1} =~ ^http://([^:/]+)(:([0-9]+))?(/.*)?$ ]] || exit
  exec 3<>"/dev/tcp/${BASH_REMATCH[1]}/${BASH_REMATCH[3]:-80}" || exit
  printf 'GET %s HTTP/1.0\r\nHost: %s\r\n\r\n' "${BASH_REMATCH[4]:-/}" "${BASH_REMATCH[1]}" >&3
  read -r -t 10 _ status _ <&3 && printf %s "$status" && [[ $* == *http_code* || $status -lt 400 ]]
)

