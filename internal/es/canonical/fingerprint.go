package canonical

import (
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// FingerprintBits is the size of a fingerprint. Each claim stores one, and two different bodies of
// one ID are taken for the same once in 2^30 times.
const FingerprintBits = 30

// Fingerprint returns a short hash of a valid JSON text, which is never zero. Equal values have the same.
// It is a stored format, and it allocates nothing for the usual document.
func Fingerprint(text string) uint32 {
	return max(uint32(hashValue(gjson.Parse(text))>>(64-FingerprintBits)), 1)
}

func hashValue(value gjson.Result) uint64 {
	switch {
	case value.IsObject():
		sum := uint64('{') // a sum is the same for any order of the keys
		for key, member := range value.ForEach {
			sum += mix(hashValue(key) + mix(hashValue(member)))
		}
		return mix(sum)
	case value.IsArray():
		hash := uint64('[')
		for _, element := range value.ForEach {
			hash = mix(hash) + hashValue(element)
		}
		return mix(hash)
	case value.Type == gjson.String && isWellFormed(value.Str):
		return hashText('"', value.Str)
	case value.Type == gjson.Number:
		var scratch [32]byte
		return hashText('0', appendNumber(scratch[:0], value.Raw))
	default:
		return hashText(' ', value.Raw)
	}
}

// isWellFormed reports whether a text has no sign that it was decoded with a loss. Both tests are fast for ASCII.
func isWellFormed(text string) bool {
	return utf8.ValidString(text) && !strings.Contains(text, string(utf8.RuneError))
}

// hashText is FNV-1a, of a letter for the kind of value and then the text.
func hashText[T string | []byte](kind byte, text T) uint64 {
	const offset, prime = 14695981039346656037, 1099511628211
	hash := (offset ^ uint64(kind)) * prime
	for i := range len(text) {
		hash = (hash ^ uint64(text[i])) * prime
	}
	return hash
}

// mix lets every bit of x affect every bit of the result. It is the last step of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
