package value

import (
	"encoding/json"
	"math"
	"math/big"
	"math/rand"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"testing"
	"testing/quick"
	"time"
	_ "time/tzdata"

	"example.com/dagrun/internal/must"
)

func encode(v any) (string, error) {
	form, err := FormOf(reflect.TypeOf(v))
	if err != nil {
		return "", err
	}
	return form.Encode(reflect.ValueOf(v))
}

func decode[T any](text string) (v T, err error) {
	err = must.Get(FormOf(reflect.TypeFor[T]())).Decode(text, reflect.ValueOf(&v).Elem())
	return v, err
}

func roundTrip[T any](t *testing.T, v T) T {
	t.Helper()
	text, err := encode(v)
	must.Pass(t, err)
	if !json.Valid([]byte(text)) {
		t.Errorf("%s is not JSON", text)
	}
	back, err := decode[T](text)
	must.Pass(t, err)
	return back
}

func survives[T any](t *testing.T, values ...T) {
	t.Helper()
	for _, v := range values {
		if back := roundTrip(t, v); !reflect.DeepEqual(back, v) {
			t.Errorf("%#v came back as %#v", v, back)
		}
	}
}

type base struct{ ID int }

type tree struct {
	base
	Size     *big.Int
	Address  netip.Addr
	Children []*tree `json:"children,omitempty"`
}

func TestRoundTrip(t *testing.T) {
	survives[int64](t, math.MaxInt64, math.MinInt64, 1<<53+1)
	survives[uint64](t, math.MaxUint64)
	survives(t, 0.1, 1e300, math.SmallestNonzeroFloat64, math.Inf(-1))
	survives(t, complex(1.5, -2))
	survives(t, time.Duration(math.MaxInt64))
	survives(t, "", "a\n", "\xff\x00", "<${{ x }}>\u2028")
	survives(t, nil, []int{}, []int{0})
	survives(t, nil, []byte{}, []byte{0, 255})
	survives(t, [2]byte{1, 2})
	survives(t, nil, json.RawMessage(`{ "a": 1.50 }`))
	survives(t, nil, map[string]int{}, map[string]int{"base64": 1}, map[string]int{"\xff": 1, "a": 2})
	survives(t, map[base][]string{{1}: nil, {2}: {}})
	survives(t, nil, new([]int(nil)), new([]int{}))
	survives(t, nil, new((*int)(nil)), new(new(0)))
	survives(t, must.Get(url.Parse("https://example.com/a%2Fb?c=d#e")))
	survives(t, tree{Children: []*tree{}}, tree{base{1}, new(big.Int).Lsh(big.NewInt(1), 200), netip.IPv6Loopback(), []*tree{nil, {}}})
	if !math.IsNaN(roundTrip(t, math.NaN())) || !math.Signbit(roundTrip(t, math.Copysign(0, -1))) {
		t.Error("NaN or -0 was changed")
	}
}

func TestTimesKeepTheirZone(t *testing.T) {
	now, berlin := time.Now(), must.Get(time.LoadLocation("Europe/Berlin"))
	for _, want := range []time.Time{
		{}, now, now.UTC(), now.In(berlin), now.In(time.FixedZone("", -3600)), now.In(time.FixedZone("Mars", 61)),
		time.Date(1800, 1, 1, 0, 0, 0, 1, berlin), time.Date(12345, 1, 1, 0, 0, 0, 0, time.UTC),
	} {
		got := roundTrip(t, want)
		must.Equal(t, got.Location().String(), want.Location().String())
		must.Equal(t, got.AddDate(0, 6, 0).String(), want.AddDate(0, 6, 0).String())
		must.Equal(t, got.Equal(want), true)
	}
	survives(t, time.Time{}, now.UTC().Round(0))
}

func TestRandomValuesRoundTrip(t *testing.T) {
	type sample struct {
		A map[string][]*int64
		B map[int8]struct{ C, D *[]float32 }
		E [2][]byte `json:",omitempty"`
		F **string
		G []map[float64]uint64
		H complex64
	}
	exact := func(v sample) bool {
		back := roundTrip(t, v)
		return reflect.DeepEqual(back, v) && must.Get(encode(back)) == must.Get(encode(v))
	}
	must.Pass(t, quick.Check(exact, &quick.Config{MaxCount: 30, Rand: rand.New(rand.NewSource(1))}))
}

func TestWhatCannotBeStored(t *testing.T) {
	type loop struct{ Next *loop }
	cycle := &loop{}
	cycle.Next = cycle
	for _, c := range []struct {
		value any
		want  string
	}{
		{struct{ A []struct{ B chan int } }{}, "field A: field B: chan int means nothing"},
		{map[string]any{}, "is an interface"},
		{struct{ Err error }{}, "field Err: error is an interface"},
		{struct{ hidden int }{}, "field hidden is unexported"},
		{struct {
			A int `json:"-"`
		}{}, "would be lost"},
		{struct {
			time.Time
			hidden int
		}{}, "field hidden is unexported"},
		{cycle, "contains itself"},
		{new(big.Float).SetPrec(200).Quo(big.NewFloat(1), big.NewFloat(3)), "do not read back"},
	} {
		_, err := encode(c.value)
		must.Fail(t, err, c.want)
	}
}

func TestWhatNoLongerFits(t *testing.T) {
	misfit := func(_ any, err error) error { return err }
	type image struct {
		Name string
		Size int8
		Note string `json:",omitzero"`
	}
	must.Pass(t, misfit(decode[image](`{"Name":"a","Size":1}`)))
	must.Fail(t, misfit(decode[image](`{"Name":"a"}`)), "does not fit the type value.image", `"Size" was not stored`)
	must.Fail(t, misfit(decode[image](`{"Name":"a","Size":1,"Tag":""}`)), `has no field "Tag"`)
	must.Fail(t, misfit(decode[[]image](`[{"Name":"a","Size":300}]`)), "at /0/Size, int8 cannot hold 300")
	must.Fail(t, misfit(decode[image](`{"Name":1,"Size":1}`)), "a number is stored where string is wanted")
	must.Fail(t, misfit(decode[image](`null`)), "nil is stored")
	must.Fail(t, misfit(decode[int](`1.5`)), "cannot hold")
	must.Fail(t, misfit(decode[float64](`9007199254740993`)), "cannot hold")
	must.Fail(t, misfit(decode[[2]int](`[1,2,3]`)), "3 items")
	must.Fail(t, misfit(decode[int](`1 2`)), "text follows")
	must.Fail(t, misfit(decode[[]int](`[1,`)), "does not fit")
	must.Fail(t, misfit(decode[bool](``)), "does not fit")
}

func TestJoinAndSplit(t *testing.T) {
	texts := []string{"", `"a"`, "b\n"}
	must.Equal(t, Join(texts, true), must.Get(encode(texts)))
	must.Equal(t, slices.Equal(must.Get(Split(Join(texts, true), true)), texts), true)
	must.Equal(t, slices.Equal(must.Get(Split(`["a",null]`, false)), []string{`"a"`, "null"}), true)
	must.Equal(t, len(must.Get(Split("null", true))), 0)
	_, err := Split(Join([]string{"\xff"}, true), true)
	must.Fail(t, err, "item 0 is not valid UTF-8")
}
