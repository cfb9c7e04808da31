package cache_test

import _ "example.com/dagrun/internal/cache/httpclient"
