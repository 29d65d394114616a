//! A Parquet file as Arrow record batches, whole or in a share for each thread.

use std::fs::File;
use std::sync::Arc;

use anyhow::Result;
use arrow::datatypes::{DataType, Field, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type as PhysicalType;

use super::arrow_table::{BATCH_ROWS, Reader};
use super::part::{Part, Seekable};
use crate::input::places::{Places, Target};

pub struct Parquet {
    file: Seekable,
    metadata: ArrowReaderMetadata,
    columns: ProjectionMask,
}

impl Parquet {
    pub fn open(part: &Part) -> Result<Self> {
        let file = part.seekable()?;
        let metadata = with_wide_times(&ArrowReaderMetadata::load(&file.open()?, ArrowReaderOptions::new())?)?;
        Ok(Self { file, metadata, columns: ProjectionMask::all() })
    }

    /// With only the columns that some model has a place for.
    pub fn narrowed(self, places: &[Places]) -> Self {
        let is_wanted = |name: &str| places.iter().any(|places| places.contains_key(name.as_bytes()));
        let roots = self.metadata.schema().fields().iter().enumerate().filter(|(_, field)| is_wanted(field.name()));
        let columns = ProjectionMask::roots(self.metadata.parquet_schema(), roots.map(|(index, _)| index));
        // Bytes that the file's own Arrow schema calls text cannot be read as dictionaries.
        Self { metadata: with_dictionaries(&self.metadata, places).unwrap_or(self.metadata), columns, ..self }
    }

    fn builder(&self) -> Result<ParquetRecordBatchReaderBuilder<File>> {
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.open()?, self.metadata.clone());
        Ok(builder.with_batch_size(BATCH_ROWS).with_projection(self.columns.clone()))
    }

    pub fn whole(&self) -> Result<Reader> {
        Ok(Box::new(self.builder()?.build()?))
    }

    /// One of so many shares of the rows, and how many rows come before it. Its batches are those of the whole.
    pub fn share(&self, share: usize, shares: usize) -> Result<(usize, Reader)> {
        let groups = self.metadata.metadata().row_groups().iter().map(|group| group.num_rows().max(0) as usize);
        let ends: Vec<usize> = groups
            .scan(0, |end: &mut usize, rows| {
                *end = end.saturating_add(rows);
                Some(*end)
            })
            .collect();
        let length =
            ends.last().map_or(0, |rows| rows.div_ceil(shares).div_ceil(BATCH_ROWS).saturating_mul(BATCH_ROWS));
        let before = share.saturating_mul(length);
        let skipped = ends.partition_point(|&end| end <= before);
        let offset = before - ends[..skipped].last().unwrap_or(&0);
        let builder = self.builder()?.with_row_groups((skipped..ends.len()).collect());
        Ok((before, Box::new(builder.with_offset(offset).with_limit(length).build()?)))
    }
}

/// Reads Spark's 96-bit times as microseconds. As nanoseconds, a year such as 9999 would wrap around to 1816.
fn with_wide_times(metadata: &ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
    let roots = metadata.parquet_schema().root_schema().get_fields();
    let widen = |(field, root): (&Arc<Field>, &Arc<parquet::schema::types::Type>)| match field.data_type() {
        DataType::Timestamp(_, zone) if root.is_primitive() && root.get_physical_type() == PhysicalType::INT96 => {
            Field::clone(field).with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        _ => Field::clone(field),
    };
    retyped(metadata, metadata.schema().fields().iter().zip(roots).map(widen).collect())
}

/// Reads the texts that are wanted as categories as Parquet stores them: each different one once.
fn with_dictionaries(metadata: &ArrowReaderMetadata, places: &[Places]) -> Result<ArrowReaderMetadata> {
    fn retype(field: &Field, path: &str, places: &[Places]) -> Field {
        let mut wanted = places.iter().filter_map(|places| places.get(path.as_bytes()));
        let is_category = wanted.any(|place| matches!(place.target, Target::Category { .. } | Target::Model));
        let child = |child: &Arc<Field>| retype(child, &format!("{path}.{}", child.name()), places);
        field.clone().with_data_type(match field.data_type() {
            DataType::Struct(children) => DataType::Struct(children.iter().map(child).collect()),
            text if text.is_string() && is_category => {
                DataType::Dictionary(Box::new(DataType::UInt32), Box::new(DataType::Utf8))
            }
            other => other.clone(),
        })
    }
    retyped(metadata, metadata.schema().fields().iter().map(|field| retype(field, field.name(), places)).collect())
}

fn retyped(metadata: &ArrowReaderMetadata, fields: Vec<Field>) -> Result<ArrowReaderMetadata> {
    let schema = arrow::datatypes::Schema::new(fields);
    if schema.fields() == metadata.schema().fields() {
        return Ok(metadata.clone());
    }
    Ok(ArrowReaderMetadata::try_new(
        metadata.metadata().clone(),
        ArrowReaderOptions::new().with_schema(Arc::new(schema)),
    )?)
}
