package canonical

import "github.com/tidwall/gjson"

// Differences returns the dotted path of every field in which two JSON objects differ. It is empty only if they are Equal.
func Differences(a, b string) []string {
	if Equal(a, b) {
		return nil
	}
	paths := differingFields(gjson.Parse(a), gjson.Parse(b), "")
	if len(paths) == 0 {
		return []string{"_source"} // they differ in a key that is repeated
	}
	return paths
}

func differingFields(a, b gjson.Result, prefix string) (paths []string) {
	others := b.Map()
	for key, value := range a.ForEach {
		other, shared := others[key.Str]
		delete(others, key.Str)
		switch path := prefix + key.Str; {
		case value.IsObject() && other.IsObject():
			paths = append(paths, differingFields(value, other, path+".")...)
		case !shared || !Equal(value.Raw, other.Raw):
			paths = append(paths, path)
		}
	}
	for key := range b.ForEach {
		if _, left := others[key.Str]; left {
			paths = append(paths, prefix+key.Str)
		}
	}
	return paths
}
