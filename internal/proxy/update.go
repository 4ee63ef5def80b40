package proxy

import "github.com/tidwall/gjson"

// prepareUpdate puts into an update's body what the client may also say outside it. The body has the last word.
func prepareUpdate(a *action) (err error) {
	a.body, err = documentLine(a.body)
	if err != nil {
		return err
	}
	if a.source != "" && !gjson.GetBytes(a.body, "_source").Exists() {
		a.body = withField(a.body, "_source", a.source)
	}
	switch inBody := gjson.GetBytes(a.body, "doc_as_upsert"); {
	case inBody.Exists():
		a.docAsUpsert = inBody.Bool()
	case a.docAsUpsert:
		a.body = withField(a.body, "doc_as_upsert", "true")
	}
	if a.docAsUpsert {
		a.pipeline = "" // the engine gives a request's pipeline only to an upsert field
	}
	return nil
}

// withField adds a field to a JSON object.
func withField(object []byte, name, value string) []byte {
	field := `{"` + name + `":` + value
	for range gjson.ParseBytes(object).ForEach {
		return append([]byte(field+","), object[1:]...)
	}
	return []byte(field + "}")
}
