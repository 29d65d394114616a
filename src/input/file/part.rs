//! One file of a data set, and its bytes once they are unpacked.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use tempfile::TempPath;

/// The start of a text file, from which its layout is learned.
const HEAD_BYTES: u64 = 256 << 10;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
/// How Hive and Spark name the folder of a missing value.
const MISSING_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

pub enum Storage {
    Local(PathBuf),
    Temporary(TempPath),
}

impl Storage {
    fn path(&self) -> &Path {
        match self {
            Self::Local(path) => path,
            Self::Temporary(path) => path,
        }
    }
}

/// A part's unpacked bytes, which each thread opens for itself.
pub struct Seekable(Storage);

impl Seekable {
    pub fn open(&self) -> io::Result<File> {
        File::open(self.0.path())
    }
}

pub struct Part {
    /// What the user knows it as.
    pub name: String,
    /// The columns that its folders stand for, as in `region=eu/part-0.parquet`, with their values.
    pub partition: Vec<(String, String)>,
    storage: Storage,
}

/// A text whose start has been read.
pub type Text = io::Chain<Cursor<Vec<u8>>, Box<dyn Read + Send>>;

/// The extension in lower case, without that of a compression.
pub fn extension_of(name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or_default().to_lowercase();
    let mut extensions = name.split('.').skip(1).filter(|last| !matches!(*last, "gz" | "gzip" | "zst" | "zstd"));
    extensions.by_ref().last().unwrap_or_default().to_owned()
}

impl Part {
    /// `below` is its path from the data set's folder.
    pub fn new(name: String, below: &str, storage: Storage) -> Self {
        let column = |(column, value): (&str, &str)| {
            let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
            (column.to_owned(), if value == MISSING_PARTITION { String::new() } else { value.into_owned() })
        };
        let folders = below.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
        Self { name, partition: folders.filter_map(|folder| folder.split_once('=')).map(column).collect(), storage }
    }

    pub fn path(&self) -> &Path {
        self.storage.path()
    }

    /// Athena and Hive give their Parquet files no extension.
    pub fn extension(&self) -> io::Result<String> {
        Ok(if self.magic()?.starts_with(b"PAR1") { "parquet".to_owned() } else { extension_of(&self.name) })
    }

    fn magic(&self) -> io::Result<Vec<u8>> {
        let mut magic = Vec::new();
        File::open(self.path())?.take(4).read_to_end(&mut magic)?;
        Ok(magic)
    }

    /// Goes by the content, since `data.parquet.gzip` is pandas' name for a file that is compressed only within.
    fn unpacked(&self) -> io::Result<Option<Box<dyn Read + Send>>> {
        let (magic, file) = (self.magic()?, File::open(self.path())?);
        Ok(match magic {
            _ if magic.starts_with(GZIP_MAGIC) => Some(Box::new(flate2::read::MultiGzDecoder::new(file))),
            _ if magic.starts_with(ZSTD_MAGIC) => Some(Box::new(zstd::Decoder::new(file)?)),
            _ => None,
        })
    }

    /// For formats that are not read from front to back.
    pub fn seekable(&self) -> io::Result<Seekable> {
        let Some(mut unpacked) = self.unpacked()? else { return Ok(Seekable(Storage::Local(self.path().to_owned()))) };
        let mut file = tempfile::NamedTempFile::new()?;
        io::copy(&mut unpacked, &mut file)?;
        Ok(Seekable(Storage::Temporary(file.into_temp_path())))
    }

    /// As UTF-8, unless a byte-order mark says otherwise.
    pub fn text(&self) -> io::Result<Text> {
        let bytes = match self.unpacked()? {
            Some(unpacked) => unpacked,
            None => Box::new(File::open(self.path())?),
        };
        let mut text: Box<dyn Read + Send> =
            Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
        let mut head = Vec::new();
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(Cursor::new(head).chain(text))
    }
}

/// The whole lines at the start of a text.
pub fn head(text: &Text) -> &[u8] {
    let head = text.get_ref().0.get_ref();
    let cut = memchr::memrchr2(b'\n', b'\r', head).filter(|_| head.len() as u64 == HEAD_BYTES);
    &head[..cut.unwrap_or(head.len())]
}
