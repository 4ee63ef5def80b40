package guard

import (
	cryptorand "crypto/rand"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"
)

// world is everything unpredictable that the protocol uses, so that a simulation can supply it.
type world struct {
	now    func() time.Time // the wall clock, which may disagree with other machines'
	nonce  func() string
	jitter func() float64
}

func realWorld() world {
	// A random prefix and a counter compress far better in the registry than a random nonce each.
	const prefixLength = 13 // 65 bits
	prefix := cryptorand.Text()[:prefixLength]
	var count atomic.Int64
	return world{
		now:    time.Now,
		nonce:  func() string { return prefix + strconv.FormatInt(count.Add(1), 36) },
		jitter: rand.Float64,
	}
}
