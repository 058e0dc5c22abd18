"""The name of the variable that holds the LMS's token, which no kernel may inherit."""

TOKEN_VARIABLE = "D2LMINI_LMS_TOKEN"
