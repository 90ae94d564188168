"""The Hessenberg form: `hessenberg`."""
