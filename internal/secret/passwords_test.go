package secret

import (
	"slices"
	"strings"
	"testing"
)

func TestPasswords(t *testing.T) {
	for _, c := range []struct {
		value, without string
		want           []string
	}{
		{"postgres://app:s3cretpw@db/app", "postgres://app:***@db/app", []string{"s3cretpw"}},
		{"redis://:s3cretpw@db:6379", "redis://:***@db:6379", []string{"s3cretpw"}},
		{"amqp://me@corp:p@ss#w0rd@db/a@b", "amqp://me@corp:***@db/a@b", []string{"p@ss#w0rd"}},
		{"s3://id:ab/cd?ef@bucket/x", "s3://id:***@bucket/x", []string{"ab/cd?ef"}},
		{"https://u:p%40ss%2Fword@h", "https://u:***@h", []string{"p%40ss%2Fword", "p@ss/word"}},
		{"a://u:first1@h,b://u:second@h c://u:first1@h", "a://u:***@h,b://u:***@h c://u:***@h", []string{"first1", "second"}},
		{"https://ghp_0123456789abcdef@h/r.git@v1", "https://***@h/r.git@v1", []string{"ghp_0123456789abcdef"}},
		{"https://sk_0123456789abcdef:@h", "https://***:@h", []string{"sk_0123456789abcdef"}},
		{"https://h/x?a=b&access_token=t%2Bken1&sig=abcdef", "https://h/x?a=b&access_token=***&sig=***", []string{"t%2Bken1", "t+ken1", "abcdef"}},
		{"jdbc:mysql://h:3306/d?user=a@b&password=s3cretpw", "jdbc:mysql://h:3306/d?user=a@b&password=***", []string{"s3cretpw"}},
		{"jdbc:sqlserver://h:1433;user=a@b;password={a;b}}cd}", "jdbc:sqlserver://h:1433;user=a@b;password={***}", []string{"a;b}}cd", "a;b}cd"}},
		{"jdbc:oracle:thin:scott/t1gers@//h:1521/x", "jdbc:oracle:thin:scott/***@//h:1521/x", []string{"t1gers"}},
		{"Server=h; User Id=u; Pwd = two words ;A=b", "Server=h; User Id=u; Pwd = *** ;A=b", []string{"two words"}},
		{"AccountName=n;AccountKey=a+b/cd==;X=y", "AccountName=n;AccountKey=***;X=y", []string{"a+b/cd=="}},
		{"SharedAccessKeyName=root;SharedAccessKey=abcdef=", "SharedAccessKeyName=root;SharedAccessKey=***", []string{"abcdef="}},
		{`{"db":"Host=h;Password=s3cretpw"}`, `{"db":"Host=h;Password=***"}`, []string{"s3cretpw"}},
		{"h:6380,password=s3cretpw,ssl=True", "h:6380,password=***,ssl=True", []string{"s3cretpw"}},
		{"host=h password=s3c;retpw dbname=d", "host=h password=*** dbname=d", []string{"s3c;retpw"}},
		{`host=h password='it\'s me' dbname=d`, "host=h password='***' dbname=d", []string{`it\'s me`, "it's me"}},
		{"-Xmx1g -Ddb.password=s3cretpw -ea", "-Xmx1g -Ddb.password=*** -ea", []string{"s3cretpw"}},
		{"app:p@ss:w/rd@tcp(h:3306)/d?x=y", "app:***@tcp(h:3306)/d?x=y", []string{"p@ss:w/rd"}},
		{"mysql://app:s3cretpw@tcp(h:3306)/d", "mysql://app:***@tcp(h:3306)/d", []string{"s3cretpw"}},
		{"app:s3cretpw@unix(/run/db)/d", "app:***@unix(/run/db)/d", []string{"s3cretpw"}},
		{"app:s3cretpw@/d", "app:***@/d", []string{"s3cretpw"}},
		{"me:s3cretpw@proxy:8080", "me:***@proxy:8080", []string{"s3cretpw"}},

		{"postgres://app:postgres@db", "postgres://app:***@db", []string{"app:postgres@"}},
		{"mysql://root:a@db", "mysql://root:***@db", []string{"root:a@"}},
		{"mysql://root:webshop@db/webshop", "mysql://root:***@db/webshop", []string{"root:webshop@"}},
		{"Host=h;Password=pass", "Host=h;Password=***", []string{"Password=pass"}},
	} {
		if got := Passwords(c.value); !slices.Equal(got, c.want) {
			t.Errorf("Passwords(%q) = %q, want %q", c.value, got, c.want)
		}
		if got := WithoutPasswords(c.value); got != c.without {
			t.Errorf("WithoutPasswords(%q) = %q, want %q", c.value, got, c.without)
		}
	}
}

var harmless = []string{
	"", "/usr/local/bin:/opt/node@20/bin:/bin", "en_US.UTF-8", "me@example.com", "git@example.com:org/repo.git",
	"ssh://git@example.com:22/r", "https://first.last@example.com", "https://example.com:8443/@scope/pkg", "http://[::1]:80/a@b",
	"mongodb://a:1,b:2/x?appName=a@b", "https://example.com/?sort_key=name&q=a:b@c", "alpine:3@sha256:0123456789abcdef",
	"unix:path=/run/user/1000/bus", "rs=0:di=01;34:*.key=01;31", "-mod=mod -tags=auth", "use_token=true", "host=h password=",
	"postgres://app:${PASSWORD}@db", "postgres://app:***@db", "Host=h;Password='';A=b", `\u@\h:\w\$ `,
}

func TestValuesWithoutPasswords(t *testing.T) {
	for _, value := range harmless {
		var m Masker
		m.AddEnv("SETTING", value)
		if got := Passwords(value); got != nil || WithoutPasswords(value) != "" || !m.Empty() {
			t.Errorf("found %q in %q", got, value)
		}
	}
}

func TestPasswordsAreMaskedAndSealed(t *testing.T) {
	const strong, weak = "postgres://app:s3cret%21pw@db/app", "postgres://app:postgres@db/app"
	for _, c := range []struct{ name, value, text, want string }{
		{"DATABASE_URL", strong, strong + " s3cret%21pw s3cret!pw", "postgres://app:***@db/app *** ***"},
		{"DATABASE_DSN", strong, strong + " s3cret%21pw s3cret!pw", "*** *** ***"},
		{"DATABASE_URL", weak, weak + " starting postgres", "postgres://***db/app starting postgres"},
		{"DATABASE_SECRET", weak, weak + " app:postgres@other", "*** ***other"},
	} {
		var m Masker
		m.AddEnv(c.name, c.value)
		if got := m.Mask(c.text); got != c.want {
			t.Errorf("%s=%s: got %q, want %q", c.name, c.value, got, c.want)
		}
		sealed := m.Seal(c.text)
		if got, missing := m.Unseal(sealed); got != c.text || missing != nil || m.Contains(sealed) {
			t.Errorf("%q came back as %q, missing %q", sealed, got, missing)
		}
		if _, missing := new(Masker).Unseal(sealed); !slices.Equal(missing, []string{c.name}) {
			t.Errorf("%q lacks %q, want %s", sealed, missing, c.name)
		}
	}
	for _, rotation := range [][2]string{{weak, strong}, {strong, weak}} {
		var before, after Masker
		before.AddEnv("URL", rotation[0])
		after.AddEnv("URL", rotation[1])
		if got, _ := after.Unseal(before.Seal(rotation[0])); got != rotation[1] {
			t.Errorf("%s was restored as %s, want %s", rotation[0], got, rotation[1])
		}
	}
}

func FuzzPasswords(f *testing.F) {
	f.Add("a://u:p@h?token=x;Pwd={a} password='b' u:p@tcp(h)/ jdbc:oracle:thin:a/b@c")
	f.Fuzz(func(t *testing.T, value string) {
		value = strings.Trim(value, "\r\n")
		var m Masker
		m.AddPasswords("V", value)
		if has := WithoutPasswords(value) != ""; m.Contains(value) != has {
			t.Errorf("%q has passwords: %v, but is masked as %q", value, has, m.Mask(value))
		}
	})
}

func BenchmarkPasswords(b *testing.B) {
	for name, value := range map[string]string{
		"path":   "/home/me/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"colors": strings.Repeat("*.tar=01;31:", 150),
		"url":    "postgres://app:s3cretpw@db/app",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Passwords(value)
			}
		})
	}
}
