package secret

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

const (
	digits   = "0123456789"
	wordEnds = " \t\r\n\""
)

// password is a place in a value.
type password struct {
	span
	context span // with the user name or the key that marks it as a password
	decoded string
}

// locate finds the passwords in value. It reads by hand what net/url would refuse, as people do not escape passwords.
func locate(value string) []password {
	var found []password
	if strings.IndexByte(value, '@') >= 0 {
		found = appendDSNs(appendUserinfos(found, value), value)
	}
	if strings.IndexByte(value, '=') >= 0 {
		found = appendSettings(found, value)
	}
	return slices.DeleteFunc(found, func(p password) bool { return placeholder(value[p.start:p.end]) })
}

func placeholder(text string) bool {
	return strings.Trim(text, `*'"`) == "" || strings.HasPrefix(text, "${") || strings.HasPrefix(text, "{{")
}

func appendUserinfos(found []password, value string) []password {
	for start := 0; ; {
		at := strings.Index(value[start:], "://")
		if at < 0 {
			return found
		}
		start += at + len("://")
		address, _, _ := strings.Cut(upTo(value[start:], wordEnds), "://")
		info := userinfo(address)
		user, pass, _ := strings.Cut(info, ":")
		end := start + len(info)
		context := span{start, end + len("@")}
		if (pass == "" || ordinary(pass)) && looksLikeToken(user) {
			found = append(found, password{span{start, start + len(user)}, context, percentDecoded(user)})
		}
		if pass != "" {
			found = append(found, password{span{end - len(pass), end}, context, percentDecoded(pass)})
		}
	}
}

// userinfo returns what stands before the host in a URL that has lost its scheme.
func userinfo(address string) string {
	authority := upTo(address, "/?")
	user, rest, hasColon := strings.Cut(authority, ":")
	afterPort := strings.TrimLeft(rest, digits)
	hasPort := afterPort != rest
	if strings.ContainsAny(user, ";[") || hasPort && strings.HasPrefix(afterPort, ";") && strings.Contains(afterPort, "=") {
		return "" // an IPv6 address, or JDBC's "host:1433;user=me@example.com"
	}
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		return address[:at]
	}
	// What is no port must be the start of a password with a slash or a question mark in it.
	at := strings.IndexByte(address, '@')
	if at < 0 || !hasColon || hasPort && (afterPort == "" || afterPort[0] == ',') || strings.HasPrefix(rest, "$") {
		return ""
	}
	return address[:at+strings.LastIndexByte(upTo(address[at:], "/?"), '@')]
}

// looksLikeToken tells the user of https://TOKEN@host from that of ssh://git@host.
func looksLikeToken(user string) bool {
	if strings.ContainsAny(percentDecoded(user), "@$") {
		return false
	}
	hasDigit := strings.ContainsAny(user, digits)
	mixedCase := len(user) > 1 && strings.ContainsFunc(user[1:], unicode.IsUpper) && strings.ContainsFunc(user, unicode.IsLower)
	return len(user) >= 8 && hasDigit && mixedCase || len(user) >= 16 && (hasDigit || mixedCase) || len(user) >= 32
}

// dsns have no scheme. The first group of each is the user and the second the password.
var dsns = sync.OnceValue(func() []*regexp.Regexp {
	return []*regexp.Regexp{
		regexp.MustCompile(`jdbc:oracle:\w+:([\w$#]+)/"?([^\s"]+)"?@`),
		regexp.MustCompile(`(?:^|[\s="']|://)([\w.@-]*):(\S+)@(?:(?:tcp[46]?|unix|cloudsql[\w-]*)\(|/)`), // Go's MySQL driver
		regexp.MustCompile(`^([\w.-]+):(\S+)@[\w.-]+:\d{2,5}(?:/|$)`),                                    // a proxy
	}
})

func appendDSNs(found []password, value string) []password {
	if len(found) > 0 && !strings.Contains(value, "(") || !strings.Contains(value, ":") || strings.HasPrefix(value, "/") {
		return found
	}
	for _, dsn := range dsns() {
		for _, at := range dsn.FindAllStringSubmatchIndex(value, -1) {
			p := password{span{at[4], at[5]}, span{at[2], at[5] + 1}, value[at[4]:at[5]]}
			known := slices.ContainsFunc(found, func(q password) bool { return q.start < p.end && p.start < q.end })
			if !known && !strings.HasPrefix(p.decoded, "//") {
				found = append(found, p)
			}
		}
	}
	return found
}

// appendSettings finds key=value in a query, a connection string or a list of flags.
func appendSettings(found []password, value string) []password {
	for next := 0; ; {
		at := strings.IndexByte(value[next:], '=')
		if at < 0 {
			return found
		}
		head := strings.TrimRight(value[:next+at], " ")
		next += at + 1
		if !endsLikeSecretKey(head) {
			continue
		}
		before := strings.TrimRightFunc(head, func(r rune) bool {
			return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '-' || r == '.'
		})
		key, inQuery := head[len(before):], strings.HasSuffix(before, "?") || strings.HasSuffix(before, "&")
		if !secretKey(key, inQuery) {
			continue
		}
		if spaced := len(head) < next-1; spaced || strings.Contains(value, ";") {
			next = len(value) - len(strings.TrimLeft(value[next:], " "))
		}
		p := settingValue(value, next, before)
		if inQuery {
			p.decoded = percentDecoded(p.decoded)
		}
		if !isSwitch(p.decoded) && !isPath(p.decoded) {
			p.context = span{len(before), p.end}
			found = append(found, p)
		}
		next = p.end
	}
}

// endsLikeSecretKey spares the hundreds of settings in a variable such as LS_COLORS a closer look.
func endsLikeSecretKey(head string) bool {
	if len(head) < 3 {
		return false
	}
	const lower = 0x20
	switch tail := head[len(head)-3:]; string([]byte{tail[0] | lower, tail[1] | lower, tail[2] | lower}) {
	case "ord", "swd", "pwd", "ass", "ase", "key", "ken", "ret", "ial", "als", "uth", "ion", "sig", "ure", "pat":
		return true
	}
	return false
}

func secretKey(key string, inQuery bool) bool {
	switch key = strings.ToLower(key); key {
	case "pwd", "pass", "sharedaccesssignature":
		return true
	case "key", "auth", "sig", "signature", "x-amz-signature", "x-goog-signature":
		return inQuery
	}
	return TellTale(key)
}

func isSwitch(text string) bool {
	switch strings.ToLower(text) {
	case "true", "false", "yes", "no", "on", "off", "none", "null", "0", "1":
		return true
	}
	return false
}

// settingValue reads the value that begins at start. What came before its key shows which separator ends it.
func settingValue(value string, start int, before string) password {
	rest := value[start:]
	if length, decoded := quoted(rest); length > 0 {
		return password{span: span{start + 1, start + 1 + length}, decoded: decoded}
	}
	var text string
	switch last := before[max(0, len(before)-1):]; {
	case last == "?" || last == "&":
		text, _, _ = strings.Cut(upTo(rest, "&"+wordEnds), ",http")
	case last == ",":
		text = upTo(rest, ","+wordEnds)
	case last == `"` || last == "'":
		text = upTo(rest, ";"+last)
	case strings.Contains(before, ";") || strings.Contains(rest, ";") && (last != " " || !strings.Contains(before, "=")):
		text = strings.TrimRight(upTo(rest, ";\r\n"), " ")
		if strings.Count(before, `"`)%2 == 1 {
			text = upTo(text, `"`) // the connection string is itself in quotes, as in JSON
		}
	default:
		text = upTo(rest, " \t\r\n")
	}
	return password{span: span{start, start + len(text)}, decoded: text}
}

// quoted reads '...', "..." or {...}, in which the closing mark is doubled or follows a backslash. length leaves out the marks.
func quoted(text string) (length int, decoded string) {
	if text == "" || strings.HasPrefix(text, "{{") {
		return 0, ""
	}
	kind := strings.IndexByte(`'"{`, text[0])
	if kind < 0 {
		return 0, ""
	}
	closer := `'"}`[kind]
	var out []byte
	for i := 1; i < len(text); i++ {
		more := i+1 < len(text)
		switch {
		case more && text[i] == closer && text[i+1] == closer,
			more && text[i] == '\\' && closer != '}' && (text[i+1] == closer || text[i+1] == '\\'):
			i++
		case text[i] == closer:
			return i - 1, string(out)
		}
		out = append(out, text[i])
	}
	return 0, ""
}

func upTo(text, ends string) string {
	if at := strings.IndexAny(text, ends); at >= 0 {
		return text[:at]
	}
	return text
}
