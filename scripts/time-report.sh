#!/bin/bash
# Times the commands that read the records, on one lot of ten million fruit and a season of small lots.
# Usage: scripts/time-report.sh CULLER. It needs sqlite3.
set -euo pipefail
culler=${1:?give the path of the culler binary}
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT

sqlite3 "$folder/records.db" <<SQL
PRAGMA application_id = 0x63756C6C; PRAGMA user_version = 1; BEGIN;
$(cat "$(dirname "$0")/../src/records/schema.sql")
INSERT INTO lot SELECT value, 'Lot ' || value, 1.8e12, 1.8e12, 1, NULL, 0 FROM generate_series(1, 2000);
INSERT INTO tally SELECT value + 1, 2000 - value / 16, value % 8 + 1, 'red', iif(value & 8, 'cracked', 'intact'),
    iif(value & 8, 'reject', ''), iif(value & 8, 'rejected', 'passed'), '', 0, iif(value < 16, 625000, 500),
    iif(value < 16, 625000, 0), iif(value < 16, 0, 500) FROM generate_series(0, 31999);
INSERT INTO fruit_row SELECT value, value % 16 + 1, 1.8e12 + value * 31, random() / 5e18, 7, 20 + value % 151 / 10.0
    FROM generate_series(1, 10000000);
UPDATE daemon SET next_fruit = 10000001; COMMIT;
SQL
du -m "$folder/records.db" | cut -f1 | xargs printf 'database: %s MiB\n'

for command in "report" "report --format html" "lot list" "report --all" "report --fruit"; do
    TIMEFORMAT="culler $command: %R s, of which %U s computing"
    # shellcheck disable=SC2086
    time "$culler" $command --set "records.dir=$folder" >/dev/null
done
