package sandbox_test

import _ "example.com/dagrun/internal/sandbox/helper"
