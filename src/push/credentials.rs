//! Who sampcov is to the server. Each value comes from a variable, or from the file that the same
//! variable with `_FILE` names. Nothing here is `Debug`, so that none can slip into a message.

use std::fs::File;
use std::io::{self, Read};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Error;

const LONGEST_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Credentials {
    pub headers: Vec<(&'static str, String)>,
    secrets: Vec<String>,
}

impl Credentials {
    /// `variable` looks a name up in the environment.
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let name = |suffix| format!("SAMPCOV_PUSH_{suffix}");
        let [token, user, password, tenant] =
            ["TOKEN", "USERNAME", "PASSWORD", "TENANT"].map(|it| value(name(it), &variable));
        let mut credentials = Self::default();
        match (token?, user?, password?) {
            (None, None, None) => {}
            (Some(token), None, None) => credentials.add("Authorization", "Bearer ", token),
            (None, Some(user), Some(password)) => {
                let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
                credentials.add("Authorization", "Basic ", login);
                credentials.secrets.extend([password, user]);
            }
            (Some(_), ..) => {
                return Err(Error::Conflict(name("TOKEN"), "a user name or password".into()));
            }
            (None, ..) => return Err(Error::HalfLogin),
        }
        if let Some(tenant) = tenant? {
            credentials.add("X-Scope-OrgID", "", tenant);
        }
        Ok(credentials)
    }

    fn add(&mut self, header: &'static str, scheme: &str, secret: String) {
        self.headers.push((header, format!("{scheme}{secret}")));
        self.secrets.push(secret);
    }

    /// A server may repeat in its answer what it was sent.
    pub fn redact(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

fn value(name: String, variable: impl Fn(&str) -> Option<String>) -> Result<Option<String>, Error> {
    let file_name = format!("{name}_FILE");
    let (name, text) = match (variable(&name), variable(&file_name)) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => return Err(Error::Conflict(name, file_name)),
        (Some(text), None) => (name, text),
        (None, Some(path)) => match read_start(&path) {
            Ok(text) => (file_name, text),
            Err(source) => {
                return Err(Error::Read { variable: file_name, path: path.into(), source });
            }
        },
    };
    let line = text.trim_start_matches('\u{feff}').trim();
    if line.is_empty() || text.len() > LONGEST_BYTES || line.contains(char::is_control) {
        return Err(Error::NotALine(name));
    }
    Ok(Some(line.into()))
}

fn read_start(path: &str) -> io::Result<String> {
    io::read_to_string(File::open(path)?.take(LONGEST_BYTES as u64 + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Credentials, Error> {
        Credentials::read(|name| {
            let suffix = name.strip_prefix("SAMPCOV_PUSH_")?;
            variables.iter().find(|it| it.0 == suffix).map(|it| it.1.into())
        })
    }

    #[test]
    fn a_file_may_be_saved_by_any_editor() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}open sesame\r\n").unwrap();
        let path = file.path().to_str().unwrap();
        let login = read(&[("USERNAME", "Aladdin"), ("PASSWORD_FILE", path)]).unwrap();
        let encoded = "QWxhZGRpbjpvcGVuIHNlc2FtZQ==";
        assert_eq!(login.headers, [("Authorization", format!("Basic {encoded}"))]);
        assert_eq!(login.redact(&format!("{encoded} is open sesame")), "*** is ***");
    }

    #[test]
    fn a_mistake_is_named_without_the_secret() {
        for variables in [
            &[("TOKEN", "secret\nHost: b")][..],
            &[("TOKEN", "secret"), ("TOKEN_FILE", "/dev/null")],
            &[("TOKEN", "secret"), ("USERNAME", "a")],
            &[("PASSWORD", "secret")],
            &[("TOKEN_FILE", "/dev/null")],
            &[("TOKEN_FILE", "/dev/zero")],
            &[("TENANT_FILE", "/no/such/file")],
        ] {
            let message = read(variables).err().unwrap().to_string();
            assert!(message.contains("SAMPCOV_PUSH_") && !message.contains("secret"), "{message}");
        }
    }
}
