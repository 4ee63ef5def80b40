package driver

import (
	cryptorand "crypto/rand"
	"runtime"
	"time"
)

// World is everything unpredictable that the protocol uses, so that a simulation can supply it.
type World struct {
	Now func() time.Time // the wall clock, which may disagree with other machines'
	// NoncePrefix is followed by a counter, which compresses far better in the registry than a random nonce each.
	NoncePrefix string
	JitterSeed  uint64 // keeps the retries of different processes apart
	// Yield lets others run before a worker takes a batch. Resume is called when a worker has waited
	// for the store. With the ranks, a simulation makes workers run one at a time, in a fixed order.
	Yield, Resume func(rank int)
}

func realWorld() World {
	const prefixLength = 13 // 65 bits
	return World{
		Now: time.Now, NoncePrefix: cryptorand.Text()[:prefixLength], JitterSeed: uint64(time.Now().UnixNano()),
		Yield: func(int) { runtime.Gosched() }, Resume: func(int) {},
	}
}

// SetWorld replaces the world of a driver that has had no call yet.
func (d *Driver) SetWorld(world World) { d.config.World = world }
