package argschema_test

import _ "example.com/dagrun/internal/argschema/ecma"
