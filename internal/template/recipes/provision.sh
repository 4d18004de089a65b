# Installs those of its arguments that the image lacks. That may be bash, so any sh can run it.
# Prints nothing if there is nothing to do, or no package manager to do it with.

missing=
for program; do
  command -v "$program" >/dev/null || missing="$missing $program"
done
[ -n "$missing" ] || exit 0

for manager in apt-get apk dnf microdnf yum pacman; do
  command -v $manager >/dev/null || continue
  echo "Installing$missing with $manager"
  set -- $missing ca-certificates
  case $manager in
  apt-get) apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" ;;
  apk) apk add --no-cache "$@" ;;
  # Its own sandbox needs Landlock, which a guest lacks.
  pacman) pacman -Syu --noconfirm --needed --disable-sandbox "$@" ;;
  *) $manager install -y "$@" ;;
  esac
  exit
done
