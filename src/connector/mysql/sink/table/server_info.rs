use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::quote::TableName;
use crate::error::ServiceError;
use crate::value::name::alike;

/// What differs from one server to the next.
#[derive(Clone, Debug)]
pub struct ServerInfo {
    pub is_oceanbase: bool,
    /// One that tells all keys apart, trailing spaces included. OceanBase before 4.2.5 and MySQL 5 have none.
    pub key_collation: Option<String>,
    /// The time zone of a client that sets none, as the server names it.
    pub zone: String,
    pub max_packet: usize,
    /// Whether it ignores letter case in the names of databases and tables.
    pub folds_names: bool,
}

impl ServerInfo {
    /// A current OceanBase, for showing DDL without a connection.
    pub fn oceanbase() -> Self {
        let key_collation = Some("utf8mb4_0900_bin".into());
        Self {
            is_oceanbase: true,
            key_collation,
            zone: "+08:00".into(),
            max_packet: 16 << 20,
            folds_names: true,
        }
    }

    pub async fn of(connection: &mut Connection) -> Result<Self, ServiceError> {
        let settings = connection
            .query("SELECT @@time_zone, @@system_time_zone, @@max_allowed_packet, @@lower_case_table_names")
            .await?;
        let (zone, system_zone, max_packet, folding): (String, Option<String>, usize, u8) =
            settings.into_iter().next().unwrap_or_default();
        let collations = "SELECT COLLATION_NAME FROM information_schema.COLLATIONS \
                          WHERE COLLATION_NAME IN ('utf8mb4_0900_bin', 'utf8mb4_nopad_bin') ORDER BY 1 DESC";
        Ok(Self {
            is_oceanbase: connection.is_oceanbase,
            key_collation: connection.query(collations).await?.into_iter().next(),
            // An abbreviation such as CST is ambiguous, and says nothing of summer time.
            zone: match (zone.as_str(), system_zone) {
                ("SYSTEM", Some(system)) if system == "UTC" => "+00:00".into(),
                ("SYSTEM", Some(system)) if connection.is_oceanbase => system,
                _ => zone,
            },
            max_packet,
            folds_names: folding != 0,
        })
    }

    pub fn is_one_table(&self, a: &TableName, b: &TableName) -> bool {
        a == b || self.folds_names && alike(&a.table, &b.table) && alike(&a.database, &b.database)
    }

    pub fn max_char(&self) -> u32 {
        if self.is_oceanbase { 256 } else { 255 }
    }

    /// The bytes that one VARCHAR or VARBINARY may take, at four to a character.
    pub fn max_column_bytes(&self) -> u64 {
        if self.is_oceanbase { 1 << 20 } else { 60_000 }
    }

    /// …and all of a row's together, leaving room for columns of other types.
    pub fn max_row_bytes(&self) -> u64 {
        if self.is_oceanbase { 1_400_000 } else { 60_000 }
    }

    pub fn max_key_bytes(&self) -> u64 {
        if self.is_oceanbase { 16_384 } else { 3072 }
    }
}
