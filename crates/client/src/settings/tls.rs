//! `sslmode` and the certificates, with libpq's meanings.

use std::env::home_dir;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Keywords;
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

fn mode(keywords: &Keywords) -> Result<Mode> {
    let uses_system_roots = keywords.get("sslrootcert").is_some_and(|it| it == "system");
    match keywords.get("sslmode").map(|it| it.trim().to_lowercase()).as_deref() {
        Some("verify-full") => Ok(Mode::VerifyFull),
        None if uses_system_roots => Ok(Mode::VerifyFull),
        // Anyone can get a certificate from one of those, for some name.
        Some(_) if uses_system_roots => {
            Err(Error::Settings("sslrootcert=system needs sslmode=verify-full".into()))
        }
        Some("verify-ca") => Ok(Mode::VerifyCa),
        Some("require") => Ok(Mode::Require),
        Some("prefer" | "allow") | None => Ok(Mode::Prefer),
        Some("disable") => Ok(Mode::Disable),
        Some(other) => Err(Error::Settings(format!(
            "invalid sslmode \"{other}\"\nHINT: Use disable, prefer, require, verify-ca or verify-full."
        ))),
    }
}

pub fn driver_mode(keywords: &Keywords) -> Result<SslMode> {
    let is_socket = |hosts: &String| hosts.split(',').all(|host| host.starts_with('/'));
    Ok(match mode(keywords)? {
        _ if keywords.get("host").is_some_and(is_socket) => SslMode::Disable,
        Mode::Disable => SslMode::Disable,
        Mode::Prefer => SslMode::Prefer,
        Mode::Require | Mode::VerifyCa | Mode::VerifyFull => SslMode::Require,
    })
}

pub fn connector(keywords: &Keywords) -> Result<MakeRustlsConnect> {
    #[allow(
        deprecated,
        reason = "for its lack of post-quantum keys; aws-lc takes minutes to build"
    )]
    let (mode, provider) = (mode(keywords)?, crypto::ring::default_provider());
    let roots = roots(keywords, mode)?;
    let binds_channel = keywords.get("channel_binding").is_some_and(|it| it == "require");
    let verifier = Verifier {
        checks_signature: roots.is_some() || binds_channel,
        checks_name: mode == Mode::VerifyFull,
        roots,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let certificate = file(keywords, "sslcert", "postgresql.crt").filter(|_| mode != Mode::Disable);
    let mut config = match certificate {
        None => builder.with_no_client_auth(),
        Some(certificate) => {
            let key = file(keywords, "sslkey", "postgresql.key").unwrap_or(certificate.clone());
            let secret = PrivateKeyDer::from_pem_file(&key).map_err(unusable("sslkey", &key))?;
            let chain = certificates("sslcert", &certificate)?;
            builder
                .with_client_auth_cert(chain, secret)
                .map_err(unusable("sslcert", &certificate))?
        }
    };
    // `sslnegotiation=direct` needs it.
    config.alpn_protocols = Vec::from([b"postgresql".into()]);
    Ok(MakeRustlsConnect::new(config))
}

/// `None` if any certificate will do.
fn roots(keywords: &Keywords, mode: Mode) -> Result<Option<RootCertStore>> {
    let path = file(keywords, "sslrootcert", "root.crt").filter(|it| it != Path::new("system"));
    let found = match (mode, path) {
        (Mode::Disable, _) | (Mode::Prefer | Mode::Require, None) => return Ok(None),
        (_, Some(path)) => certificates("sslrootcert", &path)?,
        (Mode::VerifyFull, None) => rustls_native_certs::load_native_certs().certs,
        (Mode::VerifyCa, None) => {
            return Err(Error::Settings("sslmode=verify-ca needs a file in sslrootcert".into()));
        }
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found);
    Ok(Some(roots))
}

/// The file that a keyword names, or else the one in `~/.postgresql`, if it is there.
fn file(keywords: &Keywords, key: &str, usual_name: &str) -> Option<PathBuf> {
    let usual = || Some(home_dir()?.join(".postgresql").join(usual_name)).filter(|it| it.exists());
    keywords.get(key).map(PathBuf::from).or_else(usual)
}

fn certificates(key: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    Some(all.map_err(unusable(key, path))?)
        .filter(|all| !all.is_empty())
        .ok_or_else(|| unusable(key, path)("it holds no PEM certificate"))
}

fn unusable<E: Display>(key: &str, path: &Path) -> impl Fn(E) -> Error {
    move |cause| Error::Settings(format!("cannot use {key} {}: {cause}", path.display()))
}

#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    /// A signature by a key that nobody vouches for proves nothing, and checking it would refuse
    /// the X.509 version 1 certificates that older OpenSSL makes.
    checks_signature: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let (parsed, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all)?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if !self.checks_signature {
            return Ok(HandshakeSignatureValid::assertion());
        }
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if !self.checks_signature {
            return Ok(HandshakeSignatureValid::assertion());
        }
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
