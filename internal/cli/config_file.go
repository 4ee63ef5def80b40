package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// configFlag is kong's ConfigFlag, except that an empty value names no file, and that an error names the flag.
type configFlag string

func (configFlag) BeforeResolve(parser *kong.Kong, parsed *kong.Context, path *kong.Path) error {
	name, _ := parsed.FlagValue(path.Flag).(configFlag)
	if name == "" {
		return nil
	}
	file, err := parser.LoadConfig(string(name))
	if err != nil {
		return fmt.Errorf("--config %s: %w", name, err)
	}
	parsed.AddResolver(file)
	return nil
}

// configFile gives kong the flags in a JSON object. It is stricter than kong.JSON,
// which passes over a misspelt key and reads "retry_for": 30 as nanoseconds.
type configFile []setting

type setting struct {
	key   string
	value any
}

// sets accepts a flag's name as retry-for, retry_for or retryFor.
func (s setting) sets(flag string) bool {
	bare := strings.NewReplacer("-", "", "_", "").Replace
	return strings.EqualFold(bare(s.key), bare(flag))
}

func readConfigFile(r io.Reader) (kong.Resolver, error) {
	const mostBytes = 1 << 20
	decoder := json.NewDecoder(transform.NewReader(io.LimitReader(r, mostBytes), unicode.BOMOverride(transform.Nop)))
	decoder.UseNumber()
	if first, err := decoder.Token(); first != json.Delim('{') {
		if _, unreadable := errors.AsType[*os.PathError](err); unreadable {
			return nil, err
		}
		return nil, errors.New(`it must hold a JSON object, such as {"url": "http://localhost:9200"}`)
	}
	var file configFile
	place := "before the first key"
	for {
		token, err := decoder.Token()
		if err != nil {
			return nil, fmt.Errorf("invalid JSON %s: %w", place, err)
		}
		key, isKey := token.(string)
		if !isKey {
			break
		}
		if _, repeated := file.find(key); repeated {
			return nil, fmt.Errorf("key %q is given twice", key)
		}
		next := setting{key: key}
		if err := decoder.Decode(&next.value); err != nil {
			return nil, fmt.Errorf("invalid JSON at key %q: %w", key, err)
		}
		file = append(file, next)
		place = fmt.Sprintf("after key %q", key)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("more text follows the object, which ends %s", place)
	}
	return file, nil
}

func (f configFile) find(flag string) (setting, bool) {
	at := slices.IndexFunc(f, func(s setting) bool { return s.sets(flag) })
	if at < 0 {
		return setting{}, false
	}
	return f[at], true
}

// Validate accepts the flags of every command, so that one file can serve them all.
func (f configFile) Validate(app *kong.Application) error {
	unknown := slices.Clone(f)
	_ = kong.Visit(app, func(node kong.Visitable, next kong.Next) error {
		if flag, ok := node.(*kong.Flag); ok && fitsAFile(flag) {
			unknown = slices.DeleteFunc(unknown, func(s setting) bool { return s.sets(flag.Name) })
		}
		return next(nil)
	})
	if len(unknown) > 0 {
		return fmt.Errorf("key %q of --config is not a flag that a file can set", unknown[0].key)
	}
	return nil
}

// fitsAFile is false for a flag that must be typed each time, such as --apply. Those have no variable either.
func fitsAFile(flag *kong.Flag) bool { return len(flag.Envs) > 0 && flag.Name != "config" }

// Resolve lets a variable override the file, as a flag does.
func (f configFile) Resolve(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	given, found := f.find(flag.Name)
	if !found {
		return nil, nil
	}
	if !fitsAFile(flag) {
		return nil, fmt.Errorf("key %q of --config is not a flag that a file can set", given.key)
	}
	if wanted, fits := wantedType(flag.Target.Type(), given.value); !fits {
		return nil, fmt.Errorf("key %q of --config must be %s", given.key, wanted)
	}
	if _, overridden := os.LookupEnv(flag.Envs[0]); overridden {
		return nil, nil
	}
	if number, ok := given.value.(json.Number); ok {
		return number.String(), nil
	}
	return given.value, nil
}

// wantedType describes the JSON that a flag of this type takes, and reports whether value is such.
func wantedType(flag reflect.Type, value any) (wanted string, fits bool) {
	if flag.Kind() == reflect.Pointer {
		flag = flag.Elem()
	}
	_, isText := value.(string)
	switch zero := reflect.Zero(flag); {
	case flag == reflect.TypeFor[time.Duration]():
		return `a duration, such as "30s"`, isText
	case flag.Kind() == reflect.Bool:
		_, isBool := value.(bool)
		return "true or false", isBool
	case zero.CanInt(), zero.CanUint(), zero.CanFloat():
		_, isNumber := value.(json.Number)
		return "a number", isNumber
	case flag.Kind() == reflect.Slice:
		_, isList := value.([]any)
		return "a string or a list of strings", isText || isList
	default:
		return "a string", isText
	}
}
