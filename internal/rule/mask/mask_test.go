package mask_test

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

const secret = `plain words/"quoted"&more`

func TestAHeldSecretIsHiddenInEachOfItsForms(t *testing.T) {
	m := mask.New("", secret)
	for _, form := range []string{
		secret, url.QueryEscape(secret), url.PathEscape(secret), `plain words/\"quoted\"&more`,
		`plain words\/\"quoted\"&more`, base64.RawStdEncoding.EncodeToString([]byte(secret)),
	} {
		assert.Equal(t, "a [secret] b [secret]", m.Text("a "+form+" b "+form))
	}
}

func TestASecretThatStartsWithAnotherIsHiddenWhole(t *testing.T) {
	assert.Equal(t, "[secret] [secret]", mask.New("opaque", "opaque-and-longer").Held("opaque-and-longer opaque"))
}

func TestThePathOfASecretURLIsHidden(t *testing.T) {
	m := mask.New("https://chat.example/services/opaque")
	assert.Equal(t, "cannot POST [secret]", m.Text("cannot POST /services/opaque"))
}

func TestOnlyTextAndJSONHideWhatTheyRecognise(t *testing.T) {
	key := "ghp_" + strings.Repeat("aB3xY7", 6)
	for _, m := range []mask.Masker{{}, mask.New(secret)} {
		assert.NotContains(t, m.Text("use "+key), key)
		assert.NotContains(t, string(m.JSON([]byte(`["use `+key+`"]`))), key)
		assert.Equal(t, key, m.Held(key))
		assert.Contains(t, string(m.HeldJSON([]byte(`["`+key+`"]`))), key)
		assert.Empty(t, m.JSON(nil))
	}
}

func TestJSONStaysValidAndOtherwiseUnchanged(t *testing.T) {
	raw := `{ "n": 12345678901234567890, "\u006fpaque": ["an op\u0061que \"b\"", "\u00e9\\"] }`
	masked := mask.New("opaque", "2345").JSON([]byte(raw))
	require.True(t, json.Valid(masked))
	assert.Equal(t, `{ "n": 12345678901234567890, "[secret]": ["an [secret] \"b\"", "\u00e9\\"] }`, string(masked))
}
