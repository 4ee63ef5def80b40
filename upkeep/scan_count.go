package upkeep

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/createonce/createonce/internal/es"
)

// Copies are the documents that have one key.
type Copies struct {
	Key   string
	Count int64
	First []Document // at most 100, in order of index
}

// Document names one document.
type Document struct {
	ID string `json:"id"`
	Place
}

// Pair counts the keys that two indices share, or that repeat within one.
type Pair struct {
	Indices    [2]string `json:"indices"`
	Duplicates int64     `json:"duplicates"`
	Examples   []string  `json:"examples"`
}

// These keep memory fixed when a poor key is the same in millions of documents.
const (
	listedCopies  = 100
	pairedIndices = 32 // of one key
	worstPairs    = 10
	pairExamples  = 3
)

// sighting is one document. As a record, those with one key sort together, in order of index.
type sighting struct {
	key     string
	index   int
	id      string // empty if it is the key
	routing string
}

func (s sighting) append(record []byte) []byte {
	record = appendSized(record, s.key)
	record = binary.BigEndian.AppendUint32(record, uint32(s.index))
	record = appendSized(record, s.id)
	return append(record, s.routing...)
}

func parseSighting(record []byte) sighting {
	key, rest := cutSized(record)
	id, routing := cutSized(rest[4:])
	return sighting{key: string(key), index: int(binary.BigEndian.Uint32(rest)), id: string(id), routing: string(routing)}
}

func appendSized(record []byte, text string) []byte {
	return append(binary.AppendUvarint(record, uint64(len(text))), text...)
}

func cutSized(record []byte) (text, rest []byte) {
	size, width := binary.Uvarint(record)
	return record[width:][:size], record[width:][size:]
}

// shortened stands for a key that is longer than any ID. It is longer than any key that it leaves as it is.
func shortened(key string) string {
	if len(key) <= es.MaxIDBytes {
		return key
	}
	return fmt.Sprintf("%s...%x", key[:es.MaxIDBytes], sha256.Sum256([]byte(key)))
}

// counter takes the sorted records, and gathers one key's at a time.
type counter struct {
	*scanner
	first   []byte // the present key's first record
	copies  Copies // empty until the key repeats
	holders []holder
	pairs   map[[2]int]*Pair
}

type holder struct {
	index   int
	repeats bool
}

func (s *scanner) count(ctx context.Context) error {
	const progressEvery = 1 << 16
	c := &counter{scanner: s, pairs: map[[2]int]*Pair{}}
	done := int64(0)
	err := s.sorter.Each(func(record []byte) error {
		done++
		if done%progressEvery == 0 {
			s.OnProgress(done, s.scanned.Documents, true)
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		return c.take(record)
	})
	if err != nil {
		return err
	}
	err = c.endKey()
	s.scanned.Pairs = c.worst()
	return err
}

func (c *counter) take(record []byte) error {
	_, rest := cutSized(record)
	if !bytes.HasPrefix(c.first, record[:len(record)-len(rest)]) {
		c.first = append(c.first[:0], record...)
		return c.endKey()
	}
	if c.copies.Count == 0 {
		c.addCopy(parseSighting(c.first))
	}
	c.addCopy(parseSighting(record))
	return nil
}

func (c *counter) addCopy(s sighting) {
	c.copies.Key = s.key
	c.copies.Count++
	if len(c.copies.First) < listedCopies {
		c.copies.First = append(c.copies.First, Document{cmp.Or(s.id, s.key), Place{c.indices[s.index].Name, s.routing}})
	}
	last := len(c.holders) - 1
	switch {
	case last >= 0 && c.holders[last].index == s.index:
		c.holders[last].repeats = true
	case len(c.holders) < pairedIndices:
		c.holders = append(c.holders, holder{index: s.index})
	}
}

func (c *counter) endKey() error {
	copies := c.copies
	if copies.Count == 0 {
		return nil
	}
	c.scanned.Duplicates++
	c.scanned.Surplus += copies.Count - 1
	for i, a := range c.holders {
		if a.repeats {
			c.countPair(a.index, a.index)
		}
		for _, b := range c.holders[i+1:] {
			c.countPair(a.index, b.index)
		}
	}
	c.copies, c.holders = Copies{}, c.holders[:0]
	return c.OnDuplicate(copies)
}

func (c *counter) countPair(a, b int) {
	pair := c.pairs[[2]int{a, b}]
	if pair == nil {
		pair = &Pair{Indices: [2]string{c.indices[a].Name, c.indices[b].Name}}
		c.pairs[[2]int{a, b}] = pair
	}
	pair.Duplicates++
	if len(pair.Examples) < pairExamples {
		pair.Examples = append(pair.Examples, c.copies.Key)
	}
}

func (c *counter) worst() []Pair {
	pairs := make([]Pair, 0, len(c.pairs))
	for _, pair := range c.pairs {
		pairs = append(pairs, *pair)
	}
	slices.SortFunc(pairs, func(a, b Pair) int {
		return cmp.Or(cmp.Compare(b.Duplicates, a.Duplicates), slices.Compare(a.Indices[:], b.Indices[:]))
	})
	return pairs[:min(len(pairs), worstPairs)]
}
