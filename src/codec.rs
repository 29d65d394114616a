//! The envelope of everything driftline stores: a format version, then MessagePack with named fields.

use serde::Serialize;
use serde::de::DeserializeOwned;

pub const FORMAT_VERSION: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it has format version {0}, and this driftline reads version {FORMAT_VERSION}; upgrade driftline")]
    Version(u8),
    #[error("it is damaged: {0}")]
    Damaged(String),
}

impl DecodeError {
    fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = vec![FORMAT_VERSION];
    rmp_serde::encode::write_named(&mut bytes, value).expect("driftline's own types serialise into memory");
    bytes
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    match bytes.split_first() {
        Some((&FORMAT_VERSION, body)) => rmp_serde::from_slice(body).map_err(DecodeError::damaged),
        Some((&version, _)) => Err(DecodeError::Version(version)),
        None => Err(DecodeError::damaged("it is empty")),
    }
}

/// [`encode`] inside a checksummed zstd frame, for large values that are seldom written.
pub fn compress<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let frame = |bytes: &[u8]| {
        let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
        compressor.include_checksum(true)?;
        compressor.compress(bytes)
    };
    frame(&encode(value)).expect("zstd compresses into memory")
}

pub fn decompress<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    decode(&zstd::decode_all(bytes).map_err(DecodeError::damaged)?)
}

/// A hash that is the same in every process and release.
pub fn stable_hash(bytes: impl AsRef<[u8]>) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes.as_ref())
}

/// The hash of a value's JSON. Fields that are skipped when unset can be added later without changing it.
pub fn fingerprint<T: Serialize>(value: &T) -> u64 {
    stable_hash(serde_json::to_vec(value).expect("driftline's own types serialise into memory"))
}
