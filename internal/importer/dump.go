package importer

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// companionName matches the files that multielasticdump writes beside the documents of an index, which are in NAME.json.
var companionName = regexp.MustCompile(`^(.*)\.(mapping|settings|analyzer|alias|template|index)(\.json(?:\.gz)?)$`)

// description is what a dump says about one index. Each part is a JSON object, or empty.
type description struct{ mappings, settings string }

// markCompanions finds the files that describe the index of another, and gives that one their description.
func markCompanions(files []inputFile) error {
	positions := map[string]int{}
	for i, file := range files {
		positions[file.name] = i
	}
	for i, file := range files {
		match := companionName.FindStringSubmatch(file.name)
		if match == nil || !file.isRegular() {
			continue
		}
		at, found := positions[match[1]+match[3]]
		if !found {
			continue
		}
		text, err := readSmallFile(file.name)
		if err != nil {
			return fmt.Errorf("%s: %w", file.name, err)
		}
		files[i].isCompanion = files[at].dumped.add(text)
	}
	return nil
}

// add takes what it needs from a companion's text. It returns false for a file of documents that only has such a name.
func (d *description) add(text string) bool {
	if strings.TrimSpace(text) == "" {
		return true
	}
	value := gjson.Parse(text)
	isQuoted := value.Type == gjson.String // as all but the mapping are
	if isQuoted {
		value = gjson.Parse(value.Str)
	}
	index := value.Get("@values")
	if index.Get("#").Int() != 1 || !isQuoted && !gjson.Valid(text) {
		return isQuoted
	}
	mappings, settings := index.Get("0.mappings"), index.Get("0.settings.index")
	switch {
	case index.Get("0.index_patterns").Exists(): // a template, which is for other indices
	case mappings.IsObject():
		d.mappings = mappings.Raw
	case settings.IsObject():
		d.settings = portableSettings(settings)
	default:
		return isQuoted || index.Get("0.aliases").IsObject()
	}
	return true
}

// portable are the settings that shape an index. The others belong to the old index's cluster or life:
// its blocks, its allocation, and the pipelines that its documents have been through already.
var portable = []string{"analysis", "similarity", "mapping", "sort", "knn", "codec", "number_of_shards", "number_of_replicas", "refresh_interval"}

func portableSettings(settings gjson.Result) string {
	var kept []string
	for name, value := range settings.ForEach {
		if slices.Contains(portable, name.Str) || strings.HasPrefix(name.Str, "max_") {
			kept = append(kept, name.Raw+":"+value.Raw)
		}
	}
	return "{" + strings.Join(kept, ",") + "}"
}

// schema returns nil if the dump has no mapping.
func (d description) schema(file string) *schema {
	if d.mappings == "" {
		return nil
	}
	body := `{"mappings":` + d.mappings + `,"settings":` + cmp.Or(d.settings, "{}") + "}"
	return &schema{body: body, origin: "the mapping of " + file}
}
