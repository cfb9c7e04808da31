package cluster

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"
)

const (
	minKeyBytes = 32
	// compressFrom is the least size that is compressed. Smaller payloads stay readable in Temporal's own tools.
	compressFrom      = 2 << 10
	encodingEncrypted = "binary/encrypted"
	// encodingPage marks a piece of a payload that has been encoded already. Nothing reads one as a value.
	encodingPage = "binary/dagrun-page"

	sameKey = "set " + KeyVariable + " to the same value on every worker and client"
)

var (
	errNeedsKey = errors.New("the run is encrypted; " + sameKey)
	errNotKeyed = errors.New("the run is not encrypted, but a worker or client has " + KeyVariable + "; set it on all, or on none")
	errWrongKey = errors.New("the run is encrypted with another key; " + sameKey)
)

// newConverter writes values as JSON, compressed when large, and encrypted if there is a key.
func newConverter(key string) (converter.DataConverter, error) {
	c := codec{zlib: converter.NewZlibCodec(converter.ZlibCodecOptions{})}
	if key != "" {
		if len(key) < minKeyBytes {
			return nil, usage(`%s must have at least %d characters; make one with "openssl rand -hex 32"`, KeyVariable, minKeyBytes)
		}
		digest := sha256.Sum256([]byte(key))
		block, err := aes.NewCipher(digest[:])
		if err == nil {
			c.cipher, err = cipher.NewGCMWithRandomNonce(block)
		}
		if err != nil {
			return nil, err
		}
	}
	return converter.NewCodecDataConverter(converter.NewCompositeDataConverter(jsonConverter{}), c), nil
}

// jsonConverter uses the JSON package that the types of plans and events are written for.
type jsonConverter struct{}

// lenient accepts whatever tasks print, and the durations in the SDK's own records.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), jsonv1.FormatDurationAsNano(true))

func (jsonConverter) ToPayload(value any) (*commonpb.Payload, error) {
	data, err := json.Marshal(value, lenient)
	return newPayload(converter.MetadataEncodingJSON, data), err
}

func (jsonConverter) FromPayload(payload *commonpb.Payload, value any) error {
	return json.Unmarshal(payload.GetData(), value, lenient)
}

func (jsonConverter) ToString(payload *commonpb.Payload) string { return string(payload.GetData()) }

func (jsonConverter) Encoding() string { return converter.MetadataEncodingJSON }

func newPayload(encoding string, data []byte) *commonpb.Payload {
	return &commonpb.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte(encoding)}, Data: data}
}

type codec struct {
	zlib converter.PayloadCodec
	// cipher is nil with no key.
	cipher cipher.AEAD
}

func (c codec) Encode(payloads []*commonpb.Payload) (_ []*commonpb.Payload, err error) {
	if slices.ContainsFunc(payloads, func(p *commonpb.Payload) bool { return len(p.GetData()) >= compressFrom }) {
		payloads, err = c.zlib.Encode(payloads)
	}
	if c.cipher == nil || err != nil {
		return payloads, err
	}
	sealed := make([]*commonpb.Payload, len(payloads))
	for i, payload := range payloads {
		plain, err := proto.Marshal(payload)
		if err != nil {
			return nil, err
		}
		sealed[i] = newPayload(encodingEncrypted, c.cipher.Seal(nil, nil, plain, nil))
	}
	return sealed, nil
}

// Decode refuses plain payloads when there is a key, so that only its holders can submit work.
func (c codec) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	opened := slices.Clone(payloads)
	for i, payload := range payloads {
		encoding := string(payload.GetMetadata()[converter.MetadataEncoding])
		switch encrypted := encoding == encodingEncrypted; {
		case encoding == encodingPage:
		case encrypted && c.cipher == nil:
			return nil, errNeedsKey
		case !encrypted && c.cipher != nil:
			return nil, errNotKeyed
		case encrypted:
			plain, err := c.cipher.Open(nil, nil, payload.GetData(), nil)
			opened[i] = new(commonpb.Payload)
			if err != nil || proto.Unmarshal(plain, opened[i]) != nil {
				return nil, errWrongKey
			}
		}
	}
	return c.zlib.Decode(opened)
}

// armourMark, a Unicode noncharacter, is the prefix of text that is sent in base64 because JSON cannot hold invalid UTF-8.
const armourMark = "\uFDD0"

func armour(text string) string {
	if utf8.ValidString(text) && !strings.HasPrefix(text, armourMark) {
		return text
	}
	return armourMark + base64.StdEncoding.EncodeToString([]byte(text))
}

func unarmour(text string) string {
	if encoded, armoured := strings.CutPrefix(text, armourMark); armoured {
		if raw, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			return string(raw)
		}
	}
	return text
}

// isKeyError matches the message, since an error from a worker has lost its type.
func isKeyError(err error) bool { return strings.Contains(err.Error(), KeyVariable) }
