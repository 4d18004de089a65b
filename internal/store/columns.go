package store

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"time"
)

// micros is a time as it is stored. The zero time is 0.
func micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// Now is the present, as precisely as it can be stored.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// timeAt scans what micros stored.
func timeAt(t *time.Time) sql.Scanner {
	return scanAs(func(us int64) error {
		if *t = (time.Time{}); us != 0 {
			*t = time.UnixMicro(us).UTC()
		}
		return nil
	})
}

// orNull stores the empty string as NULL, which a foreign key lets pass.
func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

// textAt scans what orNull stored.
func textAt(text *string) sql.Scanner {
	return scanAs(func(s string) error {
		*text = s
		return nil
	})
}

// asJSON stores a value as JSON text.
type asJSON struct{ value any }

func (j asJSON) Value() (driver.Value, error) {
	data, err := json.Marshal(j.value)
	return string(data), err
}

// jsonAt scans what asJSON stored.
func jsonAt(value any) sql.Scanner {
	return scanAs(func(data []byte) error { return json.Unmarshal(data, value) })
}

// scanAs hands a column to set, with NULL as the zero value.
func scanAs[T any](set func(T) error) sql.Scanner { return column[T](set) }

type column[T any] func(T) error

func (set column[T]) Scan(src any) error {
	var value sql.Null[T]
	if err := value.Scan(src); err != nil {
		return err
	}
	return set(value.V)
}
