# Installs the programs that E2B adds to every image, which its users count on.
# Prints nothing if there is nothing to do, or no package manager to do it with.

missing=()
for program in sudo curl git; do
  type -P $program >/dev/null || missing+=($program)
done
((${#missing[@]})) || exit 0

for manager in apt-get apk dnf microdnf yum; do
  type -P $manager >/dev/null || continue
  echo "Installing ${missing[*]} with $manager"
  missing+=(ca-certificates)
  case $manager in
  apt-get) apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" ;;
  apk) apk add --no-cache "${missing[@]}" ;;
  *) $manager install -y "${missing[@]}" ;;
  esac
  exit
done
