package guard_test

import "github.com/createonce/createonce/internal/testing/memengine"

// The examples name localhost:9200, and reach an in-memory engine instead.
func init() { memengine.PlayLocalhost() }
