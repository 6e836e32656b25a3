#!/usr/bin/env bash
# Build docker/Dockerfile with no Docker engine and no registry, and run its service as its own user
# on a read-only root. Needs root on Debian, with buildah and debootstrap. Takes some minutes.
#
# The base images are stand-ins, made from Debian's packages. So this does not cover the official
# python images and their Python 3.12, a container runtime's isolation, or compose.yaml.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d /var/tmp/rerank-image-XXXXXX)
service=
trap '[ -z "$service" ] || kill "$service"; rm -rf --one-file-system "$work"' EXIT
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$work/store" --runroot "$work/run" --storage-driver vfs "$@"; }

echo "Making the stand-ins"
debootstrap --variant=minbase --include=python3,python-is-python3,ca-certificates \
  bookworm "$work/base" >/dev/null
cp /etc/ssl/certs/ca-certificates.crt "$work/base/etc/ssl/certs/" # trust what this machine does
base=$(buildah from scratch)
buildah add --quiet "$base" "$work/base" /
buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin "$base"
buildah commit --quiet --disable-compression "$base" docker.io/library/python:3.12-slim
buildah run "$base" -- apt-get install -qq --no-install-recommends \
  gcc libc6-dev python3-dev python3-venv >/dev/null
buildah config --env PIP_CERT=/etc/ssl/certs/ca-certificates.crt "$base"
buildah commit --quiet --disable-compression --rm "$base" docker.io/library/python:3.12

echo "Building the image"
buildah build --pull-never --format docker --file docker/Dockerfile --tag rerank .
root=$(buildah mount "$(buildah from --pull-never localhost/rerank)")
config() { buildah inspect --type image --format "$1" localhost/rerank; }
user=$(config '{{.Docker.Config.User}}')
environment=$(config '{{range .Docker.Config.Env}}{{println .}}{{end}}')
mapfile -t variables <<<"$environment"

# As `docker run --read-only --tmpfs /tmp --volume data:/data` would, in the process of its caller.
cp -a "$root/data" "$work/data"
become() {
  # shellcheck disable=SC2016
  exec unshare --mount --propagation private sh -ec '
    root=$1 data=$2 user=$3; shift 3
    mount --bind "$root" "$root"
    mount -o remount,bind,ro "$root"
    mount --bind "$data" "$root/data"
    mount --rbind /dev "$root/dev"
    mount --rbind /proc "$root/proc"
    mount -t tmpfs tmpfs "$root/tmp"
    exec chroot --userspec="$user" "$root" env -i -C /data "$@"' \
    - "$root" "$work/data" "$user" "${variables[@]}" "$@"
}

echo "Running it"
[ "$(become id -u)" = 10001 ]
[[ $(become touch /var/tmp/file 2>&1) == *Read-only* ]]
[[ $(become rerank serve --host 0.0.0.0 2>&1) == *"Set RERANK_API_KEY"* ]]
(become rerank index - --format jsonl) <examples/faq.jsonl
port=$(become python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
become RERANK_API_KEY=key rerank serve --port "$port" --workers 2 --timeout 25 &
service=$!
call() { curl --silent --fail --noproxy '*' --header 'X-Rerank-Key: key' "127.0.0.1:$port$1" "${@:2}"; }
call /health --retry 300 --retry-delay 1 --retry-connrefused
call /ask --data '{"query": "descale the kettle"}' | grep -q '"answered":true'
call /rerank --data '{"query": "退货", "texts": ["发票", "如何退货"]}' | grep -q '^\[{"index":1'
health=$(config '{{index .Docker.Config.Healthcheck.Test 3}}')
(become python -c "${health/8000/$port}")
kill "$service"
wait "$service"
service=
echo "The image works."
