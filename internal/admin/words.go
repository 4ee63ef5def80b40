package admin

import "fmt"

// Counted puts a number before the words that agree with it.
func Counted[N int | int64](count N, one, many string) string {
	return fmt.Sprintf("%d %s", count, Agreeing(count, one, many))
}

// Agreeing returns the words that agree with a number.
func Agreeing[N int | int64](count N, one, many string) string {
	if count == 1 {
		return one
	}
	return many
}
