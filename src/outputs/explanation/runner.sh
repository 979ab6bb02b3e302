plan=$1 from=${FROM:-1}
grep -q '^-- End of part' "$plan" && [ "$from" -ge 1 ] || { echo "Name the saved plan, and give FROM a number."; exit 3; }
shift
statements() { sed -n "/^--. part $1 /,/^-- End of part/p" "$plan" | sed "$2" | grep -v '^--'; }
part() {
  [ "$1" -ge "$from" ] || return 0
  number=$1 server=$2 tries=${TRIES:-30}; shift 2
  echo "Part $number, on $server"
  until statements "$number" '/^-- The change/q' | "$server" --multiquery "$@" >/dev/null 2>&1; do
    [ $((tries -= 1)) -gt 0 ] || break
    sleep 1
  done
  statements "$number" '' | "$server" --multiquery "$@" && return
  echo "Stopped in part $number. Once its statement no longer runs on the server, try it again with FROM=$number."
  exit 2
}
by_hand() {
  [ "$1" -ge "$from" ] || return 0
  sed -n "/^--. by_hand $1\$/,/^-- End of part/s/^--   //p" "$plan"
  echo "Stopped before part $1. Do the above by hand, and go on with FROM=$(($1 + 1))."
  exit 1
}
