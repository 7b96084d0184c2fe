image: sandbox.invalid/shell:1
db:
  # A Secret of your own, with the key "password".
  existingSecret: ""
  # Or the password itself. With neither, one is generated.
  password: ""
  # Any new token here generates a new password.
  rotate: ""
