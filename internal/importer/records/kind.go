package records

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/gabriel-vasile/mimetype"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

var errTruncated = errors.New("the archive is truncated")

const magicBytes = 4

// peek returns the start of an input. It waits only for the bytes that tell its kind.
func peek(source *bufio.Reader) ([]byte, error) {
	_, err := source.Peek(magicBytes)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errTruncated
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	}
	return source.Peek(source.Buffered())
}

func decompress(raw io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(raw, headBytes)
	head, err := peek(buffered)
	if err != nil {
		return nil, err
	}
	switch mimetype.Detect(head[:min(len(head), magicBytes)]).Extension() {
	case ".gz":
		plain, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("the gzip archive is truncated or damaged: %w", err)
		}
		return plain, nil
	case ".zst":
		// With no concurrency the decoder starts no goroutine, and so needs no closing.
		const largestWindow = 128 << 20
		return zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(largestWindow))
	}
	return buffered, nil
}

const (
	intoImport      = " | createonce import FLAGS"
	convertWorkbook = "save the sheet as CSV, or convert it with csvkit: in2csv --no-inference FILE" + intoImport
)

var advice = map[string]string{
	".xlsx": "a workbook; " + convertWorkbook,
	".xls":  "a workbook; " + convertWorkbook,
	".ods": "a workbook; save the sheet as CSV, or convert it with pandas: " +
		`python -c "import pandas; print(pandas.read_excel('FILE', dtype=str, na_filter=False).to_csv(index=False))"` + intoImport,
	".zip":     "a zip archive, which you can unzip and import as a folder; if it is a workbook, " + convertWorkbook,
	".tar":     "a tar archive; unpack it with tar -xf and import the folder",
	".7z":      "a 7z archive; unpack it with 7z x and import the folder",
	".bz2":     "a bzip2 archive; pipe it in through bzip2 -dc",
	".xz":      "an xz archive; pipe it in through xz -dc",
	".gz":      "an archive inside an archive; unpack the outer one",
	".parquet": `a Parquet file; convert it with DuckDB: duckdb -c "COPY (FROM 'FILE') TO '/dev/stdout' (FORMAT json)"` + intoImport,
}

// checkNotBinary names a binary kind of file. A table can start like one ("MZ,…"), but has no control byte except its delimiter.
func checkNotBinary(head []byte, delimiter byte) error {
	controls := "\x00" + strings.ReplaceAll("\x01\x02\x03\x04\x05\x06\x07\x08", string(delimiter), "")
	if !bytes.ContainsAny(head, controls) && !bytes.HasPrefix(head, []byte("%PDF-")) {
		return nil
	}
	kind := mimetype.Detect(head)
	switch {
	case advice[kind.Extension()] != "":
		return errors.New("this is " + advice[kind.Extension()])
	case kind.Extension() == "", isText(kind):
		return nil
	}
	return fmt.Errorf("this is a %s file (%s); export its data as NDJSON or CSV", kind.Extension(), kind)
}

// checkNotWide catches UTF-16 and UTF-32 that are read as something else. Their ASCII is valid UTF-8, but full of NULs.
func checkNotWide(head []byte) error {
	firstLine, _, _ := bytes.Cut(head, []byte("\n"))
	if bytes.IndexByte(firstLine, 0) >= 0 || bytes.Count(head, []byte{0}) > len(head)/20 {
		return errors.New("line 1: this is a binary file, not JSON or CSV; if it is text, name its --encoding, such as utf-16le")
	}
	return nil
}

func isText(kind *mimetype.MIME) bool {
	return kind != nil && (kind.Is("text/plain") || isText(kind.Parent()))
}

// markup is a declaration, or an element and another tag. A header like <DATE>,<OPEN> is neither, nor is one with tabs.
var markup = regexp.MustCompile(`^\s*(<[!?]|<[A-Za-z][^<>]*>( *<|\s*\n\s*<|[^<\n]*</))`)

func checkNotMarkup(head []byte) error {
	switch {
	case !markup.Match(head):
		return nil
	case mimetype.Detect(head).Is("text/html"):
		text := strings.Join(strings.Fields(tags.ReplaceAllString(string(head), " ")), " ")
		return fmt.Errorf("this is HTML, not JSON or CSV; a download may have saved a sign-in or error page: %.60q", text)
	}
	return errors.New("this is XML, not JSON or CSV; convert it to one of those")
}

var tags = regexp.MustCompile(`<[^>]*>`)

// laterJSON finds JSON below a first line that is not. In a CSV cell its quotes would be doubled.
var laterJSON = regexp.MustCompile(`(?m)^[\[\s]*\{\s*"[^"\n,;]+"\s*:`)

func looksLikeJSON(head []byte) bool {
	head = bytes.TrimLeft(head, jsonSpace)
	if len(head) == 0 || head[0] == '{' {
		return true
	}
	if head[0] == '[' {
		// A CSV header may start with a bracket too, as in [id],[name].
		next := bytes.TrimLeft(head[1:], jsonSpace)
		if len(next) == 0 || bytes.ContainsAny(next[:1], `{[]"-0123456789`) || bytes.HasPrefix(next, []byte("null")) {
			return true
		}
	}
	firstLine, _, _ := bytes.Cut(head, []byte("\n"))
	jsonInTSV := bytes.IndexByte(firstLine, '\t') >= 0 && bytes.Contains(head, []byte("}\t"))
	return laterJSON.Match(head) && !jsonInTSV
}
